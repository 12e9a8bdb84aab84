"""Why a run or a workflow does not get on, and when it will finish. `table` lists every cause."""

from typing import NamedTuple

MOST_SUBJECTS = 5  # hosts or categories that one cause names


class Sign(NamedTuple):
    """What shows that a run has a cause: full sentences, and the host or category, if any."""

    evidence: str
    subject: str = ""
    next_step: str = ""  # where it is more exact than the table's
    is_passing: bool = False  # help is on its way, so nobody has to act
