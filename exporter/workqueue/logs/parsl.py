"""Parsl's own log, which alone tells whether an app raised an exception.

Parsl catches an exception on the worker and sends it back as the task's output, so Work Queue and
TaskVine see exit code 0.
"""

import os
import re
from collections import Counter, deque

from msgspec.structs import replace

from exporter.core.metrics import label_text
from exporter.workqueue.logs.model import (
    APP_FAILED,
    DEPENDENCY_FAILED,
    NONZERO_EXIT,
    SUCCESS,
    App,
    Block,
    CategoryLog,
    Need,
    Parsl,
    RunLog,
    Tasks,
)
from exporter.workqueue.logs.tally import EXAMPLES, OTHER, UNKNOWN, bounded
from exporter.workqueue.logs.values import CATEGORY_SIZE, COUNT_SIZE, RUN_SIZE, Parser, Steps

ENGINE = "parsl"

_BLOCKS = 1000
_MANAGERS = 100
_TRACEBACKS, _TRACEBACK_LENGTH = 10, 2000
_MANAGER_START_SECONDS = 300  # TaskVine's manager is a new process, which imports the application
_START = re.compile(r"^([0-9]{10})\.([0-9]{6}) \S+ \S+ .{1,100}?-([0-9]{1,9}) ", re.MULTILINE)
# It begins with the logger's name, because a search for fixed text passes other lines quickly.
_EVENT = re.compile(
    r"""(?x)\ parsl\.(?:dataflow\.dflow|executors\.[a-z_.]+|jobs\.strategy)
    :[0-9]+\ \w+\ [A-Z]+:\ (?:
        Task\ (?P<task>[0-9]{1,10})\ (?:
            submitted\ for\ App\ (?P<app>.{0,500}?),\ (?:not\ )?waiting\ on
            | try\ [0-9]+\ failed\ with\ exception\ of\ type\ (?P<exception>\w+)
            | changing\ state\ from\ \w+\ to\ (?P<state>\w+_done|failed|dep_fail|fail_retryable)
            | (?P<earlier>completed\ \(\w+\ ->\ \w+\)|marked\ for\ retry|failed\ after
                | failed\ due\ to.{1,40}(?:skipping\ retries|join\ future))
        )
        | (?P<has_states>Task\ [0-9]+\ initializing\ state)
        | (?P<block>
            (?:\[Scaling\ executor\ (?P<label>.{1,99})\]\ )?Launched\ block\ (?P<number>[0-9]{1,9})
            (?:\ on\ executor\ (?P<earlier_label>.{1,99}))?\ with\ job\ ID\ (?P<job>\S{1,64}))
        | (?P<load>\[Scaling\ executor\ (?P<executor>\w[\w\ .-]{0,99})\]
            \ Executor\ (?P<active>[0-9]+)\ active\ tasks,\ [0-9.]+\ active\ slots,
            \ and\ (?P<running>[0-9]+)/(?P<pending>[0-9]+))
        | TaskVine\ manager\ log\ directory:\ (?P<folder>.{1,999}),\ factory\ log
        | Workflow\ startup\ information:\ .*'host':\ '(?P<host>[\w.-]{1,255})'
        | (?P<start>Starting\ DataFlowKernel)
        | (?P<end>Terminated\ executors|DFK\ cleanup\ complete|Python\ is\ exiting\ with\ a\ DFK)
    )"""
)
# Earlier releases of Parsl do not log each change of state, but have a sentence for each ending.
_STATE_BY_WORD = {
    "memo_done": "memo_done",
    "completed": "exec_done",
    "marked": "fail_retryable",
    "dependency": "dep_fail",
    "failed": "failed",
}
# Parsl raises these for a task that gave no output. The manager's log has the reason.
_TASK_FAILURES = ("WorkQueueTaskFailure", "TaskVineTaskFailure")


class _AppTally:
    def __init__(self, name: str) -> None:
        self.name = name
        self.unfinished = self.memoized = 0
        self.results: Counter[str] = Counter({SUCCESS: 0})
        self.exceptions: Counter[str] = Counter()
        self.retried: Counter[str] = Counter()
        self.task_ids: dict[str, tuple[int, ...]] = {}
        self.tracebacks: dict[str, str] = {}

    def record(self) -> App:
        counts = dict(self.results), dict(self.exceptions), dict(self.retried)
        examples = dict(self.task_ids), dict(self.tracebacks)
        return App(self.name, self.unfinished, *counts, self.memoized, *examples)


class ParslLog(Parser):
    """One run. Memory grows only with the apps that have not ended."""

    def __init__(self) -> None:
        self._pid = self._stamp = self._finish_stamp = self._host = ""
        self._start_time = self._last_time = 0.0
        self._end_time: float | None = None
        self._is_whole = self._has_states = self._is_superseded = False
        self._apps: dict[str, _AppTally] = {}
        self._unfinished: dict[int, _AppTally] = {}
        self._raised: dict[int, str] = {}  # until Parsl has decided whether to try again
        self._finished = self._tracebacks = 0
        self._steps = Steps()
        self._blocks: deque[Block] = deque(maxlen=_BLOCKS)
        self._folders: deque[tuple[str, float]] = deque(maxlen=_MANAGERS)
        self._in_need: dict[str, Need] = {}  # by executor

    @property
    def size(self) -> int:
        types = sum(len(each.exceptions) + len(each.retried) for each in self._apps.values())
        counts = types + len(self._blocks) + len(self._raised) + len(self._steps)
        apps = CATEGORY_SIZE * len(self._apps)
        return RUN_SIZE + len(self._unfinished) + apps + COUNT_SIZE * counts

    def lose_track(self) -> None:
        self._is_whole = False

    def feed(self, text: str) -> None:
        if not self._pid and (first := _START.search(text)):
            self._pid, self._start_time = first[3], _time(first)
        for event in _EVENT.finditer(text):
            line = _START.match(text, text.rfind("\n", 0, event.start()) + 1)
            # The message of an exception can quote the log of another process.
            if line and line[3] == self._pid and not self._is_superseded:
                self._stamp, self._last_time = line[1] + line[2], max(self._last_time, _time(line))
                self._read(event)
        last = _START.match(text, text.rfind("\n", 0, -1) + 1)
        if last and not self._end_time:
            self._last_time = max(self._last_time, _time(last))

    def records(self) -> list[RunLog]:
        if not self._pid:
            return []
        apps = tuple(each.record() for each in self._apps.values())
        numbers: dict[str, float] = {}
        if self._is_whole:
            numbers = {
                "tasks_submitted": self._submitted,
                "tasks_unfinished": len(self._unfinished),
            }
        tasks = Tasks(
            categories=_with_results(apps, (), has_manager=False),
            progress=self._steps.up_to(self._finish_stamp, self._finished, self._submitted),
            is_whole=False,  # this log does not tell an app that waits from one that runs
        )
        in_need = dict(self._in_need)
        run = RunLog(
            ENGINE,
            self._start_time,
            max(self._start_time, self._last_time),
            numbers,
            tasks,
            end_time=self._end_time,
            pid=int(self._pid),
            parsl=Parsl(apps, tuple(self._blocks), tuple(self._folders), self._host, in_need),
        )
        return [run]

    @property
    def _submitted(self) -> int:
        return self._finished + len(self._unfinished)

    def _read(self, event: re.Match[str]) -> None:
        if event["earlier"] == "failed after":
            self._keep_traceback(event)
        match event.lastgroup:
            case "app" if int(event["task"]) not in self._unfinished:
                app = self._unfinished[int(event["task"])] = self._app(label_text(event["app"]))
                app.unfinished += 1
            case "exception":
                self._raised[int(event["task"])] = label_text(event["exception"])
            case "state":
                self._changed(int(event["task"]), event["state"])
            case "earlier" if not self._has_states:
                state = next(to for word, to in _STATE_BY_WORD.items() if word in event["earlier"])
                self._changed(int(event["task"]), state)
            case "has_states":
                self._has_states = True
            case "block":
                name = f"parsl.{event['label'] or event['earlier_label']}.block-{event['number']}"
                self._blocks.append(Block(name, event["job"], self._last_time))
            case "load":
                self._note_load(event)
            case "folder":
                self._folders.append((event["folder"], self._last_time))
            case "host":
                self._host = event["host"]
            case "start":
                # Earlier releases copy a second run of the process here. It has its own log too.
                self._is_superseded, self._is_whole = self._is_whole, True
            case "end":
                self._end_time = self._end_time or self._last_time

    def _note_load(self, event: re.Match[str]) -> None:
        """Parsl tells it every 5 seconds."""
        known, now = self._in_need.pop(event["executor"], None), self._last_time
        if event["active"] == "0" or len(self._in_need) >= _MANAGERS:
            return
        need = Need(
            known.since if known else now,
            "running"
            if event["running"] != "0"
            else "none"
            if event["pending"] == "0"
            else "pending",
            now,
        )
        self._in_need[event["executor"]] = known if known and known.blocks == need.blocks else need

    def _keep_traceback(self, event: re.Match[str]) -> None:
        """It fills the lines up to the next one that has a time."""
        task, text = int(event["task"]), event.string
        app, exception = self._unfinished.get(task), self._raised.get(task)
        if not (app and exception) or exception in app.tracebacks:
            return
        if self._tracebacks < _TRACEBACKS and (end := _START.search(text, event.end())):
            traceback = text[event.end() : end.start()].partition("\n")[2]
            if traceback:
                app.tracebacks[exception] = traceback[-_TRACEBACK_LENGTH:]
                self._tracebacks += 1

    def _changed(self, task: int, state: str) -> None:
        app = self._unfinished.get(task) or self._app(UNKNOWN)
        # Only a join app fails without a line that names the exception.
        exception = self._raised.pop(task, "JoinError" if task in self._unfinished else UNKNOWN)
        if state == "fail_retryable":
            app.retried[bounded(exception, app.retried)] += 1
            return
        if state == "failed":
            app.results[APP_FAILED] += 1
            exception = bounded(exception, app.exceptions)
            app.exceptions[exception] += 1
            app.task_ids[exception] = (*app.task_ids.get(exception, ()), task)[:EXAMPLES]
        else:
            app.results[DEPENDENCY_FAILED if state == "dep_fail" else SUCCESS] += 1
            app.memoized += state == "memo_done"
        if self._unfinished.pop(task, None):
            app.unfinished -= 1
        self._finished += 1
        self._finish_stamp = self._stamp
        if self._stamp >= self._steps.due:
            self._steps.add(self._stamp, self._finished, self._submitted)

    def _app(self, name: str) -> _AppTally:
        if name not in self._apps and len(self._apps) >= self.max_categories:
            name = OTHER
        if name not in self._apps:
            self._apps[name] = _AppTally(name)
        return self._apps[name]


def _time(line: re.Match[str]) -> float:
    return float(f"{line[1]}.{line[2]}")


def with_apps(runs: list[RunLog]) -> list[RunLog]:
    """Each run of Parsl becomes one with the run of its manager, if it has one.

    Of several managers, the first gets all the apps, so that sums over managers are right.
    """
    by_folder: dict[tuple[str, str], list[int]] = {}
    for index, run in sorted(enumerate(runs), key=lambda each: each[1].start_time):
        if not run.parsl:
            by_folder.setdefault((run.user, _manager_folder(run)), []).append(index)
    joined: list[RunLog | None] = list(runs)
    for index, run in sorted(enumerate(runs), key=lambda each: each[1].start_time):
        if not (run.engine == ENGINE and run.parsl):
            continue
        inside = by_folder.pop((run.user, os.path.dirname(run.path)), [])
        own = [each for each in inside if runs[each].start_time >= run.start_time]
        for folder, time in run.parsl.manager_folders:
            free = by_folder.get((run.user, _where_now(folder, run, by_folder)), [])
            for each in free:
                if 0 <= runs[each].start_time - time < _MANAGER_START_SECONDS:
                    free.remove(each)
                    own.append(each)
                    break
        for place, each in enumerate(sorted(own, key=lambda each: runs[each].start_time)):
            joined[index] = None
            joined[each] = _under_parsl(runs[each], Parsl() if place else run.parsl, run)
    return [run for run in joined if run]


def _manager_folder(run: RunLog) -> str:
    """Work Queue writes to FOLDER/LABEL/, and TaskVine to FOLDER/TIME/vine-logs/."""
    folder = os.path.dirname(os.path.dirname(run.path))
    return os.path.dirname(folder) if run.engine == "taskvine" else folder


def _where_now(folder: str, run: RunLog, known: dict[tuple[str, str], list[int]]) -> str:
    """`runinfo` may have been copied, or be mounted at another path than the application saw."""
    runinfo = os.path.dirname(os.path.dirname(run.path))
    usual = os.path.join(runinfo, os.path.basename(folder))
    return usual if (run.user, usual) in known else os.path.normpath(folder)


def _under_parsl(manager: RunLog, parsl: Parsl, run: RunLog) -> RunLog:
    tasks = manager.tasks or Tasks(is_whole=False)
    categories = _with_results(parsl.apps, tasks.categories, has_manager=bool(manager.tasks))
    end_time = manager.end_time or run.end_time
    # A task that failed is no failure if Parsl tried its app again.
    given_up = {app.name for app in parsl.apps if app.exceptions.keys() & _TASK_FAILURES}
    failures = tuple(each for each in tasks.failures if each.category in given_up)
    has_ended_well = run.end_time and not run.has_died
    return replace(
        manager,
        tasks=replace(tasks, categories=categories, failures=failures),
        parsl=parsl,
        end_time=end_time,
        has_died=(manager.has_died or run.has_died) and not has_ended_well,
        is_alive=(manager.is_alive or run.is_alive) and not end_time,
    )


def _with_results(
    apps: tuple[App, ...], categories: tuple[CategoryLog, ...], *, has_manager: bool
) -> tuple[CategoryLog, ...]:
    """The manager's categories with the results of the apps, and a category for each other app."""
    logged, by_name = {each.name: each for each in categories}, {each.name: each for each in apps}
    zeros = {DEPENDENCY_FAILED: 0} | ({NONZERO_EXIT: 0} if has_manager else {})
    combined = []
    for name in {**logged, **by_name}:
        category, app = logged.get(name) or CategoryLog(name), by_name.get(name) or App(name)
        raised = Counter(app.exceptions) + Counter(app.retried)
        for exception in _TASK_FAILURES if has_manager else ():
            del raised[exception]
        results = {SUCCESS: 0} | app.results
        tries = zeros | category.results | results | {APP_FAILED: raised.total()}
        combined.append(replace(category, results=results, results_of_tries=tries))
    return tuple(combined)
