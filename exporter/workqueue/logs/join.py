"""Adds what logs say to the roster, so that a run which a catalog or a query shows too stays one.

A log names no host, port or project. It is joined to a manager on proof, which is looked for at
each reading. Until then, a log that may be a listed manager's is marked, and no total counts it.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from exporter.workqueue.logs.model import NONZERO_EXIT, SUCCESS, Logs, RunLog, Tasks, Workflow
from exporter.workqueue.logs.pairs import QUEUE_FIGURES, may_be_one_run, pair_up, with_performance
from exporter.workqueue.logs.parsl import with_apps
from exporter.workqueue.logs.values import run_name
from exporter.workqueue.model import (
    SILENCE_SECONDS,
    Category,
    Figures,
    Manager,
    ManagerRun,
    Numbers,
    Roster,
    RunKey,
)
from exporter.workqueue.parse.jx import MANAGER_COUNTERS
from exporter.workqueue.settings import Selection

_LAG_SECONDS = 120  # of a log on a shared file system

_LogKey = tuple[str, float]  # its owner and its start


class Joiner:
    """Remembers each pairing while its log is shown, so that a run keeps its labels when the
    catalog forgets it. One call at a time."""

    def __init__(self) -> None:
        self._managers: dict[_LogKey, ManagerRun] = {}
        self._submitted: dict[_LogKey, float] = {}  # as last published
        self._workflows: dict[_LogKey, Workflow] = {}

    def join(self, roster: Roster, found: Sequence[Logs | None], selection: Selection) -> Roster:
        """`found` has what each `--workqueue.log` holds, or None where it is down."""
        if not (found or roster.workflows):
            return roster
        logs = [each for each in found if each]
        if len(logs) == len(found):
            starts = {_log_key(run) for each in logs for run in each.runs}
            starts.update(_log_key(workflow) for each in logs for workflow in each.workflows)
            self._managers = {key: self._managers[key] for key in starts & self._managers.keys()}
            self._workflows = {key: self._workflows[key] for key in starts & self._workflows.keys()}
        shown = {run.start_time for each in logs for run in each.runs}
        runs = with_performance([run for each in logs for run in (*each.runs, *each.expired)])
        runs = [_without_doubtful_queue(run) for run in with_apps(runs) if run.start_time in shown]
        managers = list(self._never_falling(self._all_managers(roster.managers, runs, selection)))
        logged = [workflow for each in logs for workflow in each.workflows]
        workflows = list(self._all_workflows(roster.workflows, logged))
        return replace(roster, managers=managers, workflows=_with_managers(workflows, managers))

    def _all_managers(
        self, managers: list[ManagerRun], runs: list[RunLog], selection: Selection
    ) -> Iterator[ManagerRun]:
        by_run = {_key(each): each for each in managers}
        names = {each.name for each in managers}
        joined, unpaired = [], {}
        for run in reversed(runs):  # a name is a host and a port, which go to the newest run
            known = self._managers.get(_log_key(run))
            if known and (current := by_run.pop(_key(known), None)):
                joined.append((run, current))
            elif known and known.name not in names:
                names.add(known.name)
                yield _with_log(_forgotten(known, run), run, selection)
            else:
                unpaired[_log_key(run)] = run
        joined += _proven_pairs(list(unpaired.values()), list(by_run.values()))
        others: dict[str, list[ManagerRun]] = defaultdict(list)  # by user
        for run, manager in joined:
            self._managers[_log_key(run)] = manager
            unpaired.pop(_log_key(run), None)
            by_run[_key(manager)] = _with_log(manager, run, selection)
        for manager in by_run.values():
            others[manager.user].append(manager)
            yield manager
        # A performance log comes last, since it may belong to a transactions log that is alone.
        for run in sorted(unpaired.values(), key=lambda each: not each.tasks):
            twin = next((each.name for each in others[run.user] if _may_lack(each, run)), "")
            yield (alone := _with_log(_unlisted(run, twin), run, selection))
            if run.tasks and not twin:
                others[run.user].append(alone)

    def _never_falling(self, runs: Iterable[ManagerRun]) -> Iterator[ManagerRun]:
        """A recovery task is in the transactions log before another source says that it is one."""
        before, self._submitted = self._submitted, {}
        for run in runs:
            if run.log and run.engine == "taskvine" and run.figures.tasks_submitted is not None:
                key = _log_key(run.log)
                most = self._submitted[key] = max(run.figures.tasks_submitted, before.get(key, 0))
                yield replace(run, numbers=run.numbers | {"tasks_submitted": most})
            else:
                yield run

    def _all_workflows(self, listed: list[Workflow], logged: list[Workflow]) -> Iterator[Workflow]:
        pairs, alone, others = pair_up(_newest(logged), _newest(listed), _WORKFLOW_EVIDENCE)
        self._workflows.update((_log_key(log), record) for log, record in pairs)
        for log in (*(log for log, _ in pairs), *alone):
            record = self._workflows.get(_log_key(log))
            yield _with_record(log, record, is_listed=log not in alone) if record else log
        yield from others


def _log_key(log: RunLog | Workflow) -> _LogKey:
    return log.user, log.start_time


def _key(manager: Manager) -> tuple[str, str, RunKey]:
    return manager.name, manager.project, manager.key


def _without_doubtful_queue(run: RunLog) -> RunLog:
    """Without the performance log, nothing counts the tasks submitted before the log began."""
    tasks = run.tasks
    if not (tasks and tasks.is_whole) or tasks.unannounced is None:
        return run
    if not (tasks.unannounced or run.path.endswith(".wqlog.tr")):
        return run
    numbers = {name: value for name, value in run.numbers.items() if name not in QUEUE_FIGURES}
    return replace(run, numbers=numbers, tasks=replace(tasks, numbers={}, is_whole=False))


def _delay(run: RunLog, manager: Manager) -> float:
    """From the manager's start to its log's. One process noted both, so they share a clock."""
    return run.start_time - (manager.exact_start_time or manager.start_time or 0)


def _is_in_its_folder(run: RunLog, manager: Manager) -> bool:
    return bool(manager.working_dir) and run.path.startswith(os.path.join(manager.working_dir, ""))


def _may_be_its_log(run: RunLog, manager: Manager) -> bool:
    """Nothing rules it out: engine, start, port, owner, and what the manager reported later."""
    if run.tasks and not run.tasks.is_whole:
        longest = math.inf  # the log lacks its beginning
    else:
        longest = 600 if ".wqlog" in run.path else 60  # Makeflow first checks its files
    return (
        run.engine == manager.engine
        and 0 <= _delay(run, manager) <= longest
        and (manager.port in run.ports or not run.ports)
        and (run.user == manager.user or _is_in_its_folder(run, manager))
        and (manager.reporting or run.start_time <= manager.report_time + SILENCE_SECONDS)
    )


def _opened_at_once(run: RunLog, manager: Manager) -> bool:
    longest = 0.1 if _is_in_its_folder(run, manager) else 0.005
    return bool(manager.exact_start_time) and _delay(run, manager) <= longest


def _has_its_counts(run: RunLog, manager: Manager) -> bool:
    logged, reported = (
        (each.tasks_submitted, each.tasks_dispatched, each.tasks_done, each.workers_joined)
        for each in (Figures.of(run.numbers), manager.figures)
    )
    is_same = logged == reported and None not in logged
    return is_same and bool(manager.figures.tasks_dispatched) and _is_in_its_folder(run, manager)


# The best first. Each is asked only where the log may be the manager's, so a known port is its.
_PROOFS: tuple[Callable[[RunLog, Manager], bool], ...] = (
    lambda run, manager: bool(run.ports) and _delay(run, manager) <= 1.1,  # starts are cut to 1 s
    lambda run, manager: bool(run.ports),
    _opened_at_once,
    _has_its_counts,
)


def _proven_pairs(
    runs: list[RunLog], managers: list[ManagerRun]
) -> Iterator[tuple[RunLog, ManagerRun]]:
    """A log and a manager pair if a proof holds for them, and for no other pairing of either."""
    near: dict[str | int, list[ManagerRun]] = defaultdict(list)  # by user, and by port
    for manager in managers:
        near[manager.user].append(manager)
        near[manager.port].append(manager)
    possible = [
        (run, manager)
        for run in runs
        for manager in ([m for port in run.ports for m in near[port]] or near[run.user])
        if _may_be_its_log(run, manager)
    ]
    for proof in _PROOFS:
        proven = [pair for pair in possible if proof(*pair)]
        uses = Counter(id(each) for pair in proven for each in pair)
        pairs = [pair for pair in proven if all(uses[id(each)] == 1 for each in pair)]
        taken = {id(each) for pair in pairs for each in pair}
        possible = [pair for pair in possible if taken.isdisjoint(map(id, pair))]
        yield from pairs


def _may_lack(other: ManagerRun, run: RunLog) -> bool:
    """Whether `run` may be a log of `other` that was not joined to it."""
    if not other.log:
        has_outlived_it = other.report_time > (run.end_time or math.inf) + _LAG_SECONDS
        return _may_be_its_log(run, other) and not has_outlived_it
    if run.tasks:
        return not other.log.tasks and _may_be_its_log(run, other)
    is_near = abs(run.start_time - other.log.start_time) <= 5
    return is_near and not other.log.first_numbers and may_be_one_run(other.log, run)


def _unlisted(run: RunLog, may_repeat: str) -> ManagerRun:
    is_whole = not run.tasks or run.tasks.is_whole or (run.engine == "parsl" and run.numbers)
    return ManagerRun(
        engine=run.engine,
        port=min(run.ports) if len(run.ports) == 1 else 0,
        report_time=run.last_time,
        numbers={},
        name=run_name("run", run.start_time),
        user=run.user,
        version=run.version,
        start_time=run.start_time if is_whole else None,
        reporting=False,
        working_dir=os.path.dirname(run.path),
        may_repeat=may_repeat,
    )


def _forgotten(manager: ManagerRun, run: RunLog) -> ManagerRun:
    """What still holds of a record that no source shows any more."""
    return replace(
        manager,
        numbers={name: n for name, n in manager.numbers.items() if name in MANAGER_COUNTERS},
        reporting=manager.reporting and run.reporting,
        categories=(),
        omitted_categories=0,
        worker_hosts=(),
    )


def _with_log(manager: ManagerRun, run: RunLog, selection: Selection) -> ManagerRun:
    """A whole transactions log is newer than any report, so its figures go first."""
    tasks = run.tasks
    if tasks and _has_stopped_growing(tasks, run, manager):
        return manager
    numbers = run.numbers | (manager.numbers if manager.reporting else {})
    for name in MANAGER_COUNTERS.keys() & manager.numbers.keys():
        numbers[name] = max(each[name] for each in (manager.numbers, run.numbers) if name in each)
    categories = list(manager.categories)
    if tasks and tasks.is_whole:
        numbers |= _logged_numbers(tasks, Figures.of(run.last_numbers), manager.figures)
        listed = _still_true(categories, manager, tasks) if manager.reporting else []
        categories = _categories(tasks, listed)
    kept = categories[: selection.max_categories]
    # A record that went stale after the log's last line says more than the log's silence.
    is_silent = manager.host and not manager.reporting and not run.is_alive
    is_silent = is_silent and run.last_time < manager.report_time + SILENCE_SECONDS
    reporting = not (run.end_time or is_silent) and (manager.reporting or run.reporting)
    last_sign = max(manager.report_time, run.last_time)
    is_quiet = not run.is_alive and (run.read_time or 0) > last_sign + SILENCE_SECONDS
    return replace(
        manager,
        log=run,
        numbers=numbers,
        categories=tuple(kept),
        omitted_categories=len(categories) - len(kept) or manager.omitted_categories,
        report_time=last_sign,
        reporting=reporting,
        may_be_dead=reporting and is_quiet,
    )


def _logged_numbers(tasks: Tasks, *others: Figures) -> Numbers:
    """The log takes each recovery task that no debug log has named for the application's."""
    own = Figures.of(tasks.numbers)
    counted = [each.tasks_recovery for each in others if each.tasks_recovery]
    if not counted or own.tasks_submitted is None:
        return tasks.numbers
    named = own.tasks_recovery or 0  # the log has this figure only once there is one
    recovery = max(*counted, named)
    submitted = max(own.tasks_submitted - (recovery - named), 0)
    return tasks.numbers | {"tasks_recovery": recovery, "tasks_submitted": submitted}


def _has_stopped_growing(tasks: Tasks, run: RunLog, manager: Manager) -> bool:
    """As on a full disk. The manager then has done more, and said so long after the last line."""
    return _is_behind(tasks, manager) and manager.report_time > run.last_time + _LAG_SECONDS


def _is_behind(tasks: Tasks, manager: Manager) -> bool:
    logged, reported = Figures.of(tasks.numbers).tasks_dispatched, manager.figures.tasks_dispatched
    return logged is not None and reported is not None and reported > logged + tasks.libraries.sent


def _still_true(listed: list[Category], manager: Manager, tasks: Tasks) -> list[Category]:
    """A report's count of the workers that fit says nothing about those that came after it."""
    if manager.figures.workers_joined == Figures.of(tasks.numbers).workers_joined:
        return listed
    return [
        Category(each.name, {name: n for name, n in each.numbers.items() if name != "workers_able"})
        for each in listed
    ]


def _categories(tasks: Tasks, listed: list[Category]) -> list[Category]:
    """Those with unfinished tasks go first."""
    ended: Counter[tuple[str, bool]] = Counter()
    for each in tasks.attempts:
        ended[each.category, each.result in (SUCCESS, NONZERO_EXIT)] += each.count
    known = {each.name: each.numbers for each in listed}
    categories = []
    for log in sorted(tasks.categories, key=lambda each: not (each.waiting or each.running)):
        numbers: Numbers = {
            "tasks_waiting": log.waiting,
            "tasks_running": log.running,
            "tasks_done": ended[log.name, True],
            "tasks_failed": ended[log.name, False],
        }
        categories.append(Category(log.name, known.get(log.name, {}) | numbers))
    return categories


def _newest(workflows: list[Workflow]) -> list[Workflow]:
    by_age = sorted(workflows, key=lambda each: each.report_time)
    return list({(each.name, each.user): each for each in by_age}.values())


def _follows(log: Workflow, record: Workflow) -> bool:
    is_same_size = sum(log.rules.values()) == sum(record.rules.values())
    return is_same_size and record.start_time >= log.start_time


def _follows_with_owner(log: Workflow, record: Workflow) -> bool:
    is_near = record.start_time >= log.start_time
    return log.user == record.user and is_near and (not log.rules or _follows(log, record))


# Makeflow notes the two times one after the other, with a wait for the disk between them.
_WORKFLOW_EVIDENCE = ((0.05, _follows), (2, _follows_with_owner))


def _with_record(log: Workflow, record: Workflow, *, is_listed: bool) -> Workflow:
    is_stale = is_listed and not record.reporting and not log.is_alive
    is_silent = is_stale and log.report_time < record.report_time + SILENCE_SECONDS
    return replace(
        log,
        project=record.project,
        user=record.user,
        batch_system=record.batch_system,
        rules=log.rules or record.rules,
        report_time=max(log.report_time, record.report_time),
        reporting=log.reporting and not is_silent,
        may_be_dead=log.may_be_dead and not (is_listed and record.reporting),
    )


def _with_managers(workflows: list[Workflow], managers: list[ManagerRun]) -> list[Workflow]:
    pairs, alone, _ = pair_up(workflows, managers, _RUNNER_EVIDENCE)
    for workflow, manager in pairs:
        reporting = workflow.reporting and manager.end_time is None
        has_died = workflow.has_died or bool(manager.log and manager.log.has_died)
        may_be_dead = workflow.may_be_dead and (manager.may_be_dead or not manager.reporting)
        joined = replace(workflow, manager=manager.name, has_died=has_died and not workflow.outcome)
        alone.append(replace(joined, reporting=reporting, may_be_dead=may_be_dead))
    return alone


def _is_same_process(workflow: Workflow, manager: ManagerRun) -> bool:
    return bool(manager.log and manager.log.is_alive and manager.log.pid == workflow.pid)


def _has_its_project(workflow: Workflow, manager: ManagerRun) -> bool:
    is_same = (workflow.project, workflow.user) == (manager.project, manager.user)
    return is_same and bool(workflow.project) and workflow.batch_system in ("wq", "vine")


def _has_its_name(workflow: Workflow, manager: ManagerRun) -> bool:
    name = workflow.path.removesuffix("makeflowlog") + "wqlog"
    return bool(workflow.path and manager.log and manager.log.path.startswith(name))


def _is_its_vine_run(workflow: Workflow, manager: ManagerRun) -> bool:
    folder = os.path.join(os.path.dirname(workflow.path), "vine-run-info", "")
    log = manager.log
    is_near = log and 0 <= workflow.start_time - log.start_time <= 0.1
    return bool(workflow.path and log and is_near and log.path.startswith(folder))


# Makeflow makes its manager first, and then checks its files, which can take minutes.
_RUNNER_EVIDENCE = (
    (5, _has_its_name),
    (600, _is_same_process),
    (600, _has_its_name),
    (5, _has_its_project),
    (600, _has_its_project),
    (1.1, _is_its_vine_run),
)
