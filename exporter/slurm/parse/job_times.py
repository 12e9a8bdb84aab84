"""The times of one job record, which scontrol prints without a zone.

When clocks go back, an hour is repeated, and a time in it can mean two instants. The record's other
times and durations usually tell which. Where they do not, the time is unknown.
"""

import itertools
from collections.abc import Callable, Mapping
from operator import itemgetter

from exporter.slurm.model import ENDED_STATES, WAITING_STATES
from exporter.slurm.parse import values

Times = dict[str, int]  # by lower-case key

_AFTER_SUBMIT = ("eligibletime", "accruetime", "lastschedeval", "starttime", "suspendtime")
_KEYS = ("submittime", *_AFTER_SUBMIT, "endtime", "deadline")
_texts = itemgetter(*_KEYS)
_ORDER = (
    *(("submittime", later) for later in _KEYS[1:]),
    *(("eligibletime", "starttime"), ("accruetime", "starttime"), ("starttime", "suspendtime")),
    *(("starttime", "endtime"), ("submittime", "captured"), ("lastschedeval", "captured")),
)
_TOLERANCE = 600  # for a Prolog or a slow page; clocks go back by 30 minutes or more


def read(field: Mapping[str, str], state: str, captured: float | None) -> Times:
    """The times that are known. `captured` is when the record was printed, if that is certain."""
    instants = list(values.instants_of_each(_texts(field)))
    if max(map(len, instants)) <= 1:
        return {key: found[0] for key, found in zip(_KEYS, instants, strict=True) if found}
    choices = {key: found for key, found in zip(_KEYS, instants, strict=True) if found}
    anchor = {"captured": int(captured)} if captured else {}
    readings = [
        dict(zip(choices, chosen, strict=True)) | anchor
        for chosen in itertools.product(*choices.values())
    ]
    for holds in _rules(field, state):
        # Each rule has exceptions, such as a suspended job: no reading fits it then.
        readings = list(filter(holds, readings)) or readings
    return {key: readings[0][key] for key in choices if len({each[key] for each in readings}) == 1}


def _rules(field: Mapping[str, str], state: str) -> list[Callable[[Times], bool]]:
    rules = [_apart(earlier, later, 0, None) for earlier, later in _ORDER]
    run_time, limit = values.seconds(field["runtime"]), values.seconds(field["timelimit"])
    spans = [("endtime", run_time if state in ENDED_STATES else limit)]
    if state not in WAITING_STATES:
        rules.append(_apart("lastschedeval", "starttime", 0, None))
        rules.append(
            _apart("endtime" if state in ENDED_STATES else "starttime", "captured", 0, None)
        )
    if state == "running":
        spans.append(("captured", run_time))
    return rules + [
        _apart("starttime", later, seconds - _TOLERANCE, seconds + _TOLERANCE)
        for later, seconds in spans
        if seconds is not None
    ]


def _apart(earlier: str, later: str, least: int, most: int | None) -> Callable[[Times], bool]:
    def holds(times: Times) -> bool:
        if earlier not in times or later not in times:
            return True
        gap = times[later] - times[earlier]
        return least <= gap and (most is None or gap <= most)

    return holds
