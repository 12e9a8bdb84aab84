"""Generates the alert and recording rules, and their tests. Run it as `python -m prometheus`."""
