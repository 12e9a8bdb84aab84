"""Catalogs and managers, as things that a scrape reads."""
