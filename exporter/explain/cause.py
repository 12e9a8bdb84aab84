"""Moved to `exporter.core.causes`."""

from exporter.core.causes import Cause, Severity, worst_first

__all__ = ["Cause", "Severity", "worst_first"]
