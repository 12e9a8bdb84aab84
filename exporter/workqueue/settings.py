"""Settings of the `workqueue` section."""

from exporter.values import Section


class WorkQueueSettings(Section, frozen=True):
    pass
