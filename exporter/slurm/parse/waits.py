"""What a waiting job's record tells beyond the code of its reason."""

import functools
import re

from exporter.slurm.model import Wait
from exporter.slurm.parse import values

MAX_TEXT = 4096

# scontrol turns the spaces of a reason into `_`.
_UNAVAILABLE = re.compile(r"ReqNodeNotAvail,[ _]UnavailableNodes:(\S*)")
_MAINTENANCE = re.compile(r"ReqNodeNotAvail,[ _]Reserved[ _]for[ _]maintenance")


@functools.lru_cache(maxsize=1 << 12)
def parse(
    reason: str,
    expected_start: int | None,
    dependency: str = "",
    required_nodes: str = "",
    reservation: str = "",
) -> Wait:
    unavailable = _UNAVAILABLE.match(reason)
    return Wait(
        expected_start=expected_start,
        is_for_maintenance=bool(_MAINTENANCE.match(reason)),
        unavailable_nodes=_whole(unavailable[1]) if unavailable else "",
        dependency=_whole(dependency),
        required_nodes=_whole(required_nodes),
        reservation=values.text(reservation),
    )


def _whole(text: str) -> str:
    """A list that was cut could name other nodes or jobs, so a long one is left out."""
    return "" if text in values.NO_VALUES or len(text) > MAX_TEXT else text
