"""What earlier readings showed. A catalog's record or a manager's answer holds only totals."""

from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from exporter.explain.run_evidence import Mark
from exporter.slurm.model import Job
from exporter.workqueue.logs.model import Attempts, Workflow
from exporter.workqueue.model import Factory, Manager

RECENT_SECONDS = 900

_MARKS = 120
_MOST_PASTS = 25_000
_MARK_SPACING = 5
_ATTEMPT_SPACING = 300
_REMEMBERED_SECONDS = 3600  # so that a source can be down for a while


@dataclass(slots=True)
class Past:
    """Of one manager or workflow."""

    seen: float = 0
    marks: deque[Mark] = field(default_factory=lambda: deque(maxlen=_MARKS))
    attempts: list[tuple[float, tuple[Attempts, ...]]] = field(default_factory=list)
    factories: list[Factory] = field(default_factory=list)  # a catalog forgets a dead one
    rule_jobs: dict[str, Job] = field(default_factory=dict)  # and Slurm an ended job

    def note(self, mark: Mark) -> None:
        """A mark's time is when its totals were first seen."""
        last = self.marks[-1] if self.marks else None
        if not last or (mark[1:] != last[1:] and mark.time >= last.time + _MARK_SPACING):
            self.marks.append(mark)


class History:
    """Keeps a bounded past for each run that is shown. One call at a time."""

    def __init__(self) -> None:
        self._pasts: dict[Hashable, Past] = {}

    def of_manager(self, manager: Manager, factories: Iterable[Factory], now: float) -> Past:
        """`factories` are those that the catalog lists for it now."""
        past = self._past((manager.name, manager.run), now)
        past.factories = list(factories) or past.factories
        if manager.log and (tasks := manager.log.tasks):
            if not past.attempts or now >= past.attempts[-1][0] + _ATTEMPT_SPACING:
                past.attempts.append((now, tasks.attempts))
            past.attempts = [each for each in past.attempts if each[0] >= now - RECENT_SECONDS]
        elif mark := mark_of(manager):
            past.note(mark)
        return past

    def of_workflow(self, workflow: Workflow, now: float) -> Past:
        past = self._past((workflow.name, workflow.user), now)
        if rules := workflow.rules:
            finished, total = rules["completed"], sum(rules.values())
            past.note(Mark(workflow.report_time, finished, total, on_workers=rules["running"]))
        return past

    def forget(self, now: float) -> None:
        spare = len(self._pasts) - _MOST_PASTS
        for index, (key, past) in enumerate(list(self._pasts.items())):
            if index >= spare and past.seen >= now - _REMEMBERED_SECONDS:
                break
            del self._pasts[key]

    def _past(self, key: Hashable, now: float) -> Past:
        past = self._pasts.pop(key) if key in self._pasts else Past()
        self._pasts[key] = past  # the one seen longest ago stays first
        past.seen = now
        return past


def mark_of(manager: Manager) -> Mark | None:
    """None for a lean record, and where TaskVine's libraries blur the counts."""
    numbers = manager.numbers
    try:
        submitted, on_workers = numbers["tasks_submitted"], numbers["tasks_on_workers"]
        finished = submitted - numbers["tasks_unfinished"]
        returned = numbers["tasks_done"] + numbers["tasks_cancelled"]
        lost = max(numbers["tasks_dispatched"] - returned - on_workers, 0)
    except KeyError:
        return None
    active = [
        each.name
        for each in manager.categories
        if each.numbers.get("tasks_waiting") or each.numbers.get("tasks_running")
    ]
    only_category = active[0] if len(active) == 1 else None
    return Mark(manager.report_time, finished, submitted, lost, on_workers, only_category)
