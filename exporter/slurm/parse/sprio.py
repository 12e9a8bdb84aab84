"""The output of sprio, in the format that this module asks for."""

from exporter.core.source import Reading
from exporter.slurm.parse import values

Factors = tuple[tuple[str, int], ...]  # (name, the points that it adds to the priority)

_COLUMNS = {
    "age": "A",
    "association": "B",
    "fair_share": "F",
    "job_size": "J",
    "partition": "P",
    "qos": "Q",
    "site": "S",
    "nice": "N",
    "tres": "T",
}
FORMAT = "%i|%r|" + "|".join(f"%{letter}" for letter in _COLUMNS.values())


def parse(text: str) -> Reading[str]:
    """It has every waiting job, and few are asked for: `factors` reads only their rows."""
    return Reading(f"\n{text}")


def factors(text: str, job_id: int, partition: str) -> Factors:
    """Empty if sprio did not list the job, as it does not while the job is held."""
    _, found, rest = text.partition(f"\n{job_id}|{partition}|")
    cells = rest.partition("\n")[0].split("|")
    if not found or len(cells) != len(_COLUMNS):
        return ()
    *numbers, by_resource = (cell.strip() for cell in cells)
    points = dict(zip(_COLUMNS, map(values.integer, numbers), strict=False))
    points["nice"] = points["nice"] and -points["nice"]
    each = (item.rpartition("=")[2] for item in by_resource.split(","))
    points["tres"] = sum(values.integer(number) or 0 for number in each)
    return tuple((name, number) for name, number in points.items() if number is not None)
