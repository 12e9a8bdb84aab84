"""The alerts; one file for each file of rules."""
