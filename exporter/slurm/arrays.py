"""The tasks of a job array: which of them are looked at closely, their ids, and their pace."""

import heapq
import random
import statistics
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from operator import attrgetter

from exporter.core.source import Reading
from exporter.slurm.accounting import JOBS_A_CALL, Accounted, RunQuery, selector
from exporter.slurm.model import BAD_ENDINGS, ENDED_STATES, RUNNING_STATES, WAITING_STATES, Job

# slurmdbd makes a query for each task whose steps are asked for, and each output is a file to open.
MAX_WHOLE = 1000
SAMPLE = 300
_LEAST_COMPLETED = 3


def sample(tasks: Iterable[Job]) -> list[Job]:
    """All tasks that have ended, or some of those that ended badly and some that completed.

    The same tasks give the same sample. Each way of ending is in it, however rare.
    """
    ended = sorted((task for task in tasks if task.state in ENDED_STATES), key=attrgetter("id"))
    if len(ended) <= MAX_WHOLE:
        return ended
    random.Random(0).shuffle(ended)  # every n-th task would miss errors that come in turn
    ways: defaultdict[object, list[Job]] = defaultdict(list)
    for task in ended:
        if task.state in BAD_ENDINGS:
            ways[task.state, task.exit_code or task.cut_exit_code, task.exit_signal].append(task)
    turns = ((turn, task.id, task) for way in ways.values() for turn, task in enumerate(way))
    chosen = [task for *_, task in heapq.nsmallest(SAMPLE, turns)]
    completed = [task for task in ended if task.state == "completed"]
    longest = heapq.nlargest(SAMPLE // 2, completed, key=lambda task: task.run_time or 0)
    return list({task.id: task for task in (*chosen, *longest, *completed[: SAMPLE // 2])}.values())


def is_sampled(tasks: Iterable[Job]) -> bool:
    return sum(task.state in ENDED_STATES for task in tasks) > MAX_WHOLE


async def runs(
    ask: Callable[[RunQuery], Awaitable[Reading[list[Accounted]]]], query: RunQuery
) -> Reading[list[Accounted]]:
    """Of an id that may be an array's. Past MAX_WHOLE, only a sample has steps and requests."""
    plain = await ask(query._replace(with_steps=False, with_request=False))
    newest = sorted((run.job for run in plain.value), key=lambda job: job.submit_time or 0)
    tasks = {job.id: job for job in newest}.values()
    if not is_sampled(tasks):
        return await ask(query) if tasks else plain
    chosen = sample(tasks)
    ids = {task.id for task in chosen}
    found = [run for run in plain.value if run.job.id not in ids]
    for some in in_calls(chosen):
        found += (await ask(query._replace(jobs=some))).value
    return Reading(found, plain.skipped)


def in_calls(tasks: Sequence[Job]) -> list[tuple[str, ...]]:
    """Their ids, as many at a time as accounting looks up quickly."""
    ids = tuple(map(selector, tasks))
    return [ids[first : first + JOBS_A_CALL] for first in range(0, len(ids), JOBS_A_CALL)]


def indices(tasks: Sequence[Job]) -> list[str]:
    """The parts of a value for `sbatch --array`, such as `1-3`, `6` and `10-90:10`."""
    numbers = sorted(int(task.array_task_id) for task in tasks if task.array_task_id.isdecimal())
    parts, first = [], 0
    while first < len(numbers):
        last = min(first + 1, len(numbers) - 1)
        step = numbers[last] - numbers[first]
        while last + 1 < len(numbers) and numbers[last + 1] - numbers[last] == step:
            last += 1
        if step == 1 or last - first > 2:
            parts.append(f"{numbers[first]}-{numbers[last]}" + (f":{step}" if step > 1 else ""))
            first = last + 1
        else:
            parts.append(str(numbers[first]))
            first += 1
    ranges = (task.array_task_id for task in tasks if not task.array_task_id.isdecimal())
    return parts + [part for each in ranges for part in each.partition("%")[0].split(",")]


def seconds_to_finish(tasks: Sequence[Job]) -> float | None:
    """If as many go on running at once, each for as long as those that completed."""
    done = [task.run_time or 0 for task in tasks if task.state == "completed"]
    running = [task.run_time or 0 for task in tasks if task.state in RUNNING_STATES]
    waiting = [task.tasks for task in tasks if task.state in WAITING_STATES]
    if len(done) < _LEAST_COMPLETED or not running or None in waiting:
        return None
    if statistics.median(running) > max(done):  # the short ones ended first, and tell nothing
        return None
    usual, count = statistics.fmean(done), sum(filter(None, waiting))
    free_in = sorted(max(usual - seconds, 0) for seconds in running)
    if not count:
        return free_in[-1]
    rounds, last = divmod(count - 1, len(free_in))
    return free_in[last] + (rounds + 1) * usual
