"""Replies and saved text to records. Nothing here does I/O."""
