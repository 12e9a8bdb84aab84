"""Adds what logs say to the roster. A run that a catalog or a query shows too stays one."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from exporter.workqueue.logs.model import NONZERO_EXIT, SUCCESS, Logs, RunLog, Tasks, Workflow
from exporter.workqueue.logs.pairs import QUEUE_FIGURES, pair_up, with_performance
from exporter.workqueue.logs.values import run_name
from exporter.workqueue.model import SILENCE_SECONDS, Category, Manager, Numbers, Roster, Run
from exporter.workqueue.parse.numbers import MANAGER_COUNTERS
from exporter.workqueue.selection import Selection

_LAG_SECONDS = 120  # of a log on a shared file system


class Joiner:
    """Remembers each pairing while its log is shown, so that a run keeps its labels when the
    catalog forgets it. One call at a time."""

    def __init__(self) -> None:
        self._managers: dict[float, Manager] = {}  # by the start of the log
        self._workflows: dict[float, Workflow] = {}

    def join(self, roster: Roster, found: Sequence[Logs | None], selection: Selection) -> Roster:
        """`found` has what each `--workqueue.log` holds, or None where it is down."""
        if not (found or roster.workflows):
            return roster
        logs = [each for each in found if each]
        if len(logs) == len(found):
            starts = {run.start_time for each in logs for run in each.runs}
            starts.update(workflow.start_time for each in logs for workflow in each.workflows)
            self._managers = {key: self._managers[key] for key in starts & self._managers.keys()}
            self._workflows = {key: self._workflows[key] for key in starts & self._workflows.keys()}
        shown = {run.start_time for each in logs for run in each.runs}
        runs = with_performance([run for each in logs for run in (*each.runs, *each.expired)])
        runs = [_without_doubtful_queue(run) for run in runs if run.start_time in shown]
        managers = list(self._all_managers(roster.managers, runs, selection))
        logged = [workflow for each in logs for workflow in each.workflows]
        workflows = list(self._all_workflows(roster.workflows, logged))
        return replace(roster, managers=managers, workflows=_with_managers(workflows, managers))

    def _all_managers(
        self, managers: list[Manager], runs: list[RunLog], selection: Selection
    ) -> Iterator[Manager]:
        by_run = {_key(each): each for each in managers}
        names = {each.name for each in managers}
        unpaired = []
        for run in reversed(runs):  # a name is a host and a port, which go to the newest run
            known = self._managers.get(run.start_time)
            if known and (current := by_run.pop(_key(known), None)):
                self._managers[run.start_time] = current
                yield _with_log(current, run, selection)
            elif known and known.name not in names:
                names.add(known.name)
                yield _with_log(_forgotten(known, run), run, selection)
            else:
                unpaired.append(run)
        pairs, alone, others = pair_up(unpaired, list(by_run.values()), _MANAGER_EVIDENCE)
        for run, manager in pairs:
            self._managers[run.start_time] = manager
            yield _with_log(manager, run, selection)
        for run in {run.start_time: run for run in alone}.values():
            yield _with_log(_unlisted(run), run, selection)
        yield from others

    def _all_workflows(self, listed: list[Workflow], logged: list[Workflow]) -> Iterator[Workflow]:
        pairs, alone, others = pair_up(_newest(logged), _newest(listed), _WORKFLOW_EVIDENCE)
        self._workflows.update((log.start_time, record) for log, record in pairs)
        for log in (*(log for log, _ in pairs), *alone):
            record = self._workflows.get(log.start_time)
            yield _with_record(log, record, is_listed=log not in alone) if record else log
        yield from others


def _key(manager: Manager) -> tuple[str, str, Run]:
    return manager.name, manager.project, manager.run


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


def _has_its_port(run: RunLog, manager: Manager) -> bool:
    # Managers on two hosts can have the same port.
    is_owner = run.user == manager.user or _is_in_its_folder(run, manager)
    is_same = run.engine == manager.engine and manager.port in run.ports
    return is_same and is_owner and _delay(run, manager) >= 0


def _opened_at_once(run: RunLog, manager: Manager) -> bool:
    if run.ports or not manager.exact_start_time:
        return False
    longest = 0.1 if _is_in_its_folder(run, manager) else 0.005
    is_same = (run.engine, run.user) == (manager.engine, manager.user)
    return is_same and 0 <= _delay(run, manager) <= longest


def _is_in_its_folder(run: RunLog, manager: Manager) -> bool:
    return bool(manager.working_dir) and run.path.startswith(os.path.join(manager.working_dir, ""))


# A manager's `start_time` is cut to whole seconds.
_MANAGER_EVIDENCE = ((1.1, _has_its_port), (60, _has_its_port), (1.1, _opened_at_once))


def _unlisted(run: RunLog) -> Manager:
    is_whole = not run.tasks or run.tasks.is_whole
    return Manager(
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
    )


def _forgotten(manager: Manager, run: RunLog) -> Manager:
    """What still holds of a record that no source shows any more."""
    return replace(
        manager,
        numbers={name: n for name, n in manager.numbers.items() if name in MANAGER_COUNTERS},
        reporting=manager.reporting and run.reporting,
        categories=(),
        omitted_categories=0,
        worker_hosts=(),
    )


def _with_log(manager: Manager, run: RunLog, selection: Selection) -> Manager:
    """A whole transactions log is newer than any report, so its figures go first."""
    tasks = run.tasks
    if tasks and _has_stopped_growing(tasks, run, manager):
        return manager
    numbers = run.numbers | (manager.numbers if manager.reporting else {})
    for name in MANAGER_COUNTERS.keys() & manager.numbers.keys():
        numbers[name] = max(manager.numbers[name], run.numbers.get(name, 0))
    categories = list(manager.categories)
    if tasks and tasks.is_whole:
        numbers |= tasks.numbers
        categories = _categories(tasks, categories if manager.reporting else [])
    kept = categories[: selection.max_categories]
    # A record that went stale after the log's last line says more than the log's silence.
    is_silent = manager.host and not manager.reporting and not run.is_alive
    is_silent = is_silent and run.last_time < manager.report_time + SILENCE_SECONDS
    return replace(
        manager,
        log=run,
        numbers=numbers,
        categories=tuple(kept),
        omitted_categories=len(categories) - len(kept) or manager.omitted_categories,
        report_time=max(manager.report_time, run.last_time),
        reporting=not (run.end_time or is_silent) and (manager.reporting or run.reporting),
    )


def _has_stopped_growing(tasks: Tasks, run: RunLog, manager: Manager) -> bool:
    """As on a full disk. The manager then has done more, and said so long after the last line."""
    sent = tasks.numbers.get("tasks_dispatched", 0) + tasks.libraries.sent
    is_behind = tasks.is_whole and manager.numbers.get("tasks_dispatched", 0) > sent
    return is_behind and manager.report_time > run.last_time + _LAG_SECONDS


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
    )


def _with_managers(workflows: list[Workflow], managers: list[Manager]) -> list[Workflow]:
    pairs, alone, _ = pair_up(workflows, managers, _RUNNER_EVIDENCE)
    for workflow, manager in pairs:
        has_ended = manager.log is not None and manager.log.end_time is not None
        reporting = workflow.reporting and not has_ended
        alone.append(replace(workflow, manager=manager.name, reporting=reporting))
    return alone


def _is_same_process(workflow: Workflow, manager: Manager) -> bool:
    return bool(manager.log and manager.log.is_alive and manager.log.pid == workflow.pid)


def _has_its_project(workflow: Workflow, manager: Manager) -> bool:
    is_same = (workflow.project, workflow.user) == (manager.project, manager.user)
    return is_same and bool(workflow.project) and workflow.batch_system in ("wq", "vine")


def _has_its_name(workflow: Workflow, manager: Manager) -> bool:
    name = workflow.path.removesuffix("makeflowlog") + "wqlog"
    return bool(workflow.path and manager.log and manager.log.path.startswith(name))


def _is_its_vine_run(workflow: Workflow, manager: Manager) -> bool:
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
