"""Generates the dashboards. Run it as `python -m grafana`."""
