"""Collectors that describe the exporter itself."""
