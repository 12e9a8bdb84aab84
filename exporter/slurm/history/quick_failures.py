"""Finds the nodes on which several users' jobs fail quickly while they succeed elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from exporter.slurm.model import Job

QUICK_SECONDS = 120
REMEMBERED_SECONDS = 1800
MAX_JOB_NODES = 16  # a larger job says little about any one of its nodes
_SEVERAL = 3

_Ending = tuple[str, tuple[str, ...]]  # a user, and the nodes of a run


class QuickFailures:
    """Counts users, not jobs, so that one user's array can neither blame a node nor hide one."""

    def __init__(self) -> None:
        self._failed: dict[_Ending, int] = {}  # when the last such run ended
        self._completed: dict[_Ending, int] = {}
        self._worked: dict[str, int] = {}  # by node, the latest start of a run that completed

    def note(self, job: Job, nodes: Sequence[str], *, has_failed: bool) -> None:
        start, end, ending = job.start_time, job.end_time, (job.user, tuple(nodes))
        if not (start and end and 0 < len(nodes) <= MAX_JOB_NODES):
            return
        if not has_failed:
            self._completed[ending] = max(end, self._completed.get(ending, 0))
            for node in nodes:
                self._worked[node] = max(start, self._worked.get(node, 0))
        elif end - start <= QUICK_SECONDS:
            self._failed[ending] = max(end, self._failed.get(ending, 0))

    def users_by_node(self, now: float) -> dict[str, int]:
        """For each suspect node, the number of users whose failures point to it."""
        since = now - REMEMBERED_SECONDS
        self._failed = {each: end for each, end in self._failed.items() if end > since}
        self._completed = {each: end for each, end in self._completed.items() if end > since}
        failed, completed = _Places(list(self._failed)), _Places(list(self._completed))
        suspects: dict[str, set[str]] = defaultdict(set)
        for (user, nodes), end in self._failed.items():
            for node in nodes:
                is_own_fault = failed.elsewhere(user, node) > completed.elsewhere(user, node)
                if end >= self._worked.get(node, 0) and not is_own_fault:
                    suspects[node].add(user)
        # Where most users fail on the other nodes too, the cause is something that all share.
        return {
            node: len(users)
            for node, users in suspects.items()
            if failed.users_elsewhere(node) < max(_SEVERAL, completed.users_elsewhere(node) + 1)
        }


class _Places:
    """The different sets of nodes on which each user's runs ended in one way."""

    def __init__(self, endings: Sequence[_Ending]) -> None:
        self._all = Counter(user for user, _ in endings)
        self._with = Counter((user, node) for user, nodes in endings for node in nodes)
        self._only_with = Counter(
            node for (user, node), number in self._with.items() if number == self._all[user]
        )

    def elsewhere(self, user: str, node: str) -> int:
        return self._all[user] - self._with[user, node]

    def users_elsewhere(self, node: str) -> int:
        return len(self._all) - self._only_with[node]
