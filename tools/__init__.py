"""The generators behind `make generate`. They are not part of the installed package."""
