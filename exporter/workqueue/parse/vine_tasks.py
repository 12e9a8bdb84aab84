"""The user's own tasks, out of a TaskVine manager's counts.

TaskVine runs a library as a task that nobody submitted. It counts among the tasks on workers while
it lives, and among the failed ones when it ends. `tasks_failed` also changes its meaning from
release to release. But every submitted task is waiting, on a worker, successful, cancelled or
failed, and neither the submitted, the waiting nor the successful tasks include a library.

TaskVine also submits recovery tasks by itself, to make lost files again. It counts them among the
submitted tasks, and from 7.16.4 also apart.
"""

from exporter.workqueue.model import Numbers

_NEEDED = ("submitted", "done", "failed", "cancelled", "waiting", "on_workers")


def separate_libraries(numbers: Numbers, category_successes: float | None) -> None:
    """Corrects the submitted, failed, unfinished and running tasks, or removes those that it
    cannot tell. Adds `attempts_of_no_task`."""
    if not all(f"tasks_{name}" in numbers for name in _NEEDED):
        numbers.pop("tasks_failed", None)
        return
    submitted, done, failed, cancelled, waiting, on_workers = (
        numbers[f"tasks_{name}"] for name in _NEEDED
    )
    retried = numbers.get("tasks_exhausted_attempts", 0)
    successful = numbers.get("tasks_successful")
    if successful is not None:
        most_given_up = done - successful + cancelled
        has_libraries = waiting + on_workers > submitted - done - cancelled + retried
    else:  # before 7.17, tasks_failed counts each task and library that ended without success
        successful = (
            max(done - max(failed - cancelled, 0), 0)
            if category_successes is None
            else category_successes
        )
        most_given_up = min(done - successful + cancelled, failed)
        has_libraries = waiting + on_workers > submitted - successful - failed
    not_successful = submitted - successful

    numbers["tasks_submitted"] = max(submitted - numbers.get("tasks_recovery", 0), 0)
    # Exact while no library is on a worker. Each one that is can hide one failure until it ends.
    numbers["tasks_failed"] = max(not_successful - waiting - on_workers - cancelled, 0)
    numbers["attempts_of_no_task"] = max(done - submitted + waiting - retried, 0)
    if has_libraries and on_workers:
        most = min(waiting + on_workers, not_successful)
        least = max(waiting, not_successful - most_given_up)
        if least >= most:
            numbers["tasks_unfinished"] = max(most, waiting)
            libraries = waiting + on_workers - numbers["tasks_unfinished"]
            if "tasks_running" in numbers:
                numbers["tasks_running"] = max(numbers["tasks_running"] - libraries, 0)
        else:
            del numbers["tasks_unfinished"]
            numbers.pop("tasks_running", None)
