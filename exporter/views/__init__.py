"""Gathers the reports, and renders them for a terminal and as JSON. `web` makes the pages."""
