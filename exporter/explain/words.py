"""Moved to `exporter.core.words`."""

from exporter.core.words import count, duration, label, moment, percent, size, some

__all__ = ["count", "duration", "label", "moment", "percent", "size", "some"]
