"""Builds the wheel, the archive with its own Python, and an rpm and a deb of the same tree."""
