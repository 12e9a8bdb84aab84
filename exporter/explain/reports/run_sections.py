"""The tables of one run's report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from exporter.explain.reports import cells, job_cells
from exporter.explain.reports.model import Cell, Facts, Field, Row, Section, Table
from exporter.slurm.model import Job
from exporter.workqueue.logs.model import SUCCESS, CategoryLog, Workflow
from exporter.workqueue.model import BatchJob, Factory, ManagerRun, Numbers

MAX_ROWS = 50


def of_workflow(workflow: Workflow) -> Iterator[Section]:
    rules = {Field(state, state.title()): cells.number(n) for state, n in workflow.rules.items()}
    yield Facts("rules", "Rules", rules)


def of_manager(run: ManagerRun, slurm_records: Mapping[BatchJob, Job]) -> Iterator[Section]:
    yield _categories(run)
    yield _hosts(run)
    jobs = [*run.jobs.running, *run.jobs.waiting, *reversed(run.jobs.ended)]
    yield job_cells.table("worker_jobs", "Worker jobs", [slurm_records[job] for job in jobs])
    yield factories(run.factories)
    yield Facts("workers", "Workers since the start", _workers(run))
    yield Facts("run", "Details", _details(run))


def failed(run: ManagerRun) -> int | None:
    """Tasks without success. Only a log tells it: a manager takes any exit code for success."""
    return sum(map(_failures, run.tasks.categories)) if run.tasks else None


def factories(records: Sequence[Factory]) -> Table:
    rows = []
    for each in records[:MAX_ROWS]:
        numbers = each.numbers if each.reporting else {}
        state = (
            cells.state("reporting", "good") if each.reporting else cells.state("silent", "info")
        )
        rows.append(
            {
                Field("factory", "Factory"): cells.text(each.name or each.key),
                Field("project", "Project"): cells.text(each.project),
                Field("user", "User"): cells.text(each.user),
                Field("state", "State"): state,
                **_numbers(
                    numbers,
                    workers_needed="Workers needed",
                    workers_submitted="Submitted",
                    workers_to_connect="Yet to connect",
                ),
            }
        )
    return Table("factories", "Factories", rows, len(records) - len(rows))


def _numbers(numbers: Numbers, **titles: str) -> Row:
    return {Field(key, title): cells.number(numbers.get(key)) for key, title in titles.items()}


def _failures(category: CategoryLog) -> int:
    return sum(count for result, count in category.results.items() if result != SUCCESS)


def _categories(run: ManagerRun) -> Table:
    logged = {each.name: each for each in run.tasks.categories} if run.tasks else {}
    listed = {each.name: each.numbers for each in run.categories}
    rows = []
    for name in list(listed | logged)[:MAX_ROWS]:
        numbers, log = listed.get(name, {}), logged.get(name)
        failures = {k: n for k, n in log.results.items() if k != SUCCESS} if log else {}
        told = ", ".join(f"{n:,} {result.replace('_', ' ')}" for result, n in failures.items())
        successes = log.results.get(SUCCESS, 0) if log else numbers.get("tasks_done")
        timed = log.run_time_counts[-1] if log else 0
        rows.append(
            {
                Field("category", "Category"): cells.text(name),
                **_numbers(numbers, tasks_waiting="Waiting", tasks_running="Running"),
                Field("succeeded", "Succeeded" if logged else "Done"): cells.number(successes),
                Field("failed", "Failed"): Cell(failures, told) if log else cells.UNKNOWN,
                Field("lost_attempts", "Lost with workers"): cells.number(
                    log.lost_attempts if log else None
                ),
                Field("mean_run_seconds", "Mean run time"): cells.duration(
                    log.run_seconds / timed if log and timed else None
                ),
            }
        )
    omitted = len(listed | logged) - len(rows) + run.omitted_categories
    return Table("categories", "Categories", rows, omitted)


def _hosts(run: ManagerRun) -> Table:
    """A log has addresses, and a manager has host names, so the two are not joined."""
    rows: list[Row]
    if run.tasks and run.tasks.attempts:
        counts: dict[str, Counter[bool]] = defaultdict(Counter)
        for each in run.tasks.attempts:
            counts[each.host][each.result == SUCCESS] += each.count
        good = "returned" if run.log and run.log.parsl else "succeeded"  # an app may have raised
        worst = sorted(counts.items(), key=lambda item: (-item[1][False], -item[1][True]))
        rows = [
            {
                Field("host", "Host"): cells.text(host),
                Field("succeeded", f"Attempts that {good}"): cells.number(own[True]),
                Field("failed", "Attempts that failed"): cells.part_of(
                    own[False], own.total(), "warning" if own[False] else ""
                ),
            }
            for host, own in worst[:MAX_ROWS]
        ]
        return Table("hosts", "Hosts", rows, len(counts) - len(rows))
    hosts = run.worker_hosts
    rows = [
        {
            Field("host", "Host"): cells.text(each.host),
            **_numbers(each.numbers, workers="Workers", total_tasks_running="Tasks running"),
            **_numbers(each.numbers, total_tasks_complete="Attempts done"),
            Field("cores_in_use", "Cores in use"): cells.part_of(
                each.numbers.get("cores_inuse"), each.numbers.get("cores_total")
            ),
        }
        for each in hosts[:MAX_ROWS]
    ]
    return Table("hosts", "Hosts", rows, len(hosts) - len(rows))


def _workers(run: ManagerRun) -> Row:
    return _numbers(
        run.numbers,
        workers_joined="Joined",
        workers_lost="Lost",
        workers_idled_out="Left for lack of tasks",
        workers_released="Released",
    )


def _details(run: ManagerRun) -> Row:
    return {
        Field("manager", "Name"): cells.text(run.name),
        Field("project", "Project"): cells.text(run.project),
        Field("user", "User"): cells.text(run.user),
        Field("version", "Version"): cells.text(run.version),
        Field("start_time", "Started"): cells.instant(run.start_time),
        Field("end_time", "Ended"): cells.instant(run.end_time),
        Field("report_time", "Last heard from"): cells.instant(run.report_time),
        **_numbers(run.numbers, tasks_submitted="Tasks submitted", tasks_done="Attempts done"),
    }
