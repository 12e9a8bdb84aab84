"""Metrics that each show one numeric field of a record."""

from collections.abc import Sequence

from exporter.core.metrics import Labels, Metric, Samples, Table
from exporter.workqueue.model import Numbers

Row = tuple[Labels, Numbers]

_BLOCK = 256  # records that stay in the processor's cache while each field is taken from them
# The field's word, the metric's ending, and the word in the help text.
_RESOURCES = (
    ("cores", "cores", "Cores"),
    ("memory", "memory_bytes", "Memory"),
    ("disk", "disk_bytes", "Disk"),
    ("gpus", "gpus", "GPUs"),
)


class FieldMetrics:
    """Declares metrics that begin with `prefix` and have `labels`, and fills them from records."""

    def __init__(self, prefix: str, labels: str) -> None:
        self._prefix, self._table = prefix, Table("workqueue", labels)
        self._fields: list[tuple[Metric, str, Labels]] = []

    def add(self, name: str, field: str, help: str) -> None:
        """A name that ends in `_total` is a counter."""
        self._fields.append((self._declare(name, help, field), field, ()))

    def add_by(self, label: str, name: str, fields: dict[str, str], help: str) -> None:
        """One metric from several fields, by the value that each gives to `label`."""
        metric = self._declare(name, help, ", ".join(fields.values()), label)
        self._fields += [(metric, field, (value,)) for value, field in fields.items()]

    def add_resources(self, name: str, field: str, help: str) -> None:
        """A metric for each resource. Each argument has `{}` in the resource's place."""
        for word, ending, noun in _RESOURCES:
            self.add(name.format(ending), field.format(word), help.format(noun))

    def fill(self, samples: Samples, rows: Sequence[Row], silent: Sequence[Row] = ()) -> None:
        """Of `silent` records only the counters still hold."""
        counters = [each for each in self._fields if each[0].kind == "counter"]
        for records, fields in ((rows, self._fields), (silent, counters)):
            for start in range(0, len(records), _BLOCK):
                block = records[start : start + _BLOCK]
                for metric, field, extra in fields:
                    samples[metric].update(
                        {labels + extra: each[field] for labels, each in block if field in each}
                    )

    def _declare(self, name: str, help: str, field: str, label: str = "") -> Metric:
        declare = self._table.counter if name.endswith("_total") else self._table.gauge
        return declare(self._prefix + name, f"{help.removesuffix('.')} ({field}).", label)
