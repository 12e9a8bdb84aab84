"""Why a run or a workflow does not get on, and when it will finish. `table` lists every cause."""

from typing import NamedTuple

MOST_SUBJECTS = 5  # hosts or categories that one cause names
RECENT_SECONDS = 900  # older failures are no cause while a run goes on


class Sign(NamedTuple):
    """What shows that a run has a cause: full sentences, and the host or category, if any."""

    evidence: str
    subject: str = ""
