"""Generates the dashboards. Run it as `make generate`."""

import warnings

# The SDK would rather we wrote the second form of JSON, which Grafana before 12 cannot read.
warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
