"""Which controllers answer, from `scontrol ping` and from slurmrestd's `ping`."""

import re

from msgspec import Struct

from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.slurm.parse import rest

Pings = dict[str, bool]  # by host, the primary first

_LINE = re.compile(r"^Slurmctld\(\w+\) at (\S+) is (UP|DOWN)$", re.MULTILINE)


class Ping(Struct):
    hostname: str = ""
    pinged: str = ""
    responding: bool = False

    @property
    def is_up(self) -> bool:
        return self.responding or self.pinged == "UP"


class _Pings(rest.Reply):
    pings: list[Ping]


def parse(text: str) -> Reading[Pings]:
    found = {label_text(host): state == "UP" for host, state in _LINE.findall(text)}
    if not found:
        raise SourceError("scontrol ping named no controller")
    return Reading(found)


def parse_rest(body: rest.Body) -> Reading[Pings]:
    return Reading({label_text(p.hostname): p.is_up for p in rest.reply(body, _Pings).pings})
