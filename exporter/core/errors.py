"""Faults whose message is written for the user: one line with the cause and, if known, the fix."""


class SettingsError(Exception):
    """A flag, variable or file that the exporter cannot start with."""


class SourceError(Exception):
    """A reading failed. The message is shown on the pages, so it holds nothing private."""
