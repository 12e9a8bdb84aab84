"""Generates the alert and recording rules. The server does not import this package."""
