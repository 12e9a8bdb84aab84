"""Cases in which a new pod takes over while an alert counts. Each pod alone has seen too little."""

from tests.rules.cases.model import Case, Fires


def _handed_over(alert: str, counter: str, text: str) -> Fires:
    """Each pod sees 6. increase() extends each by half a sample."""
    old, new = (f"workqueue_tasks_{counter}_total instance={pod}" for pod in ("pod1", "pod2"))
    given = {old: "0x8 6x2 stale", new: "_x12 6x1 12x9"}
    done = {series.replace(counter, "done"): values for series, values in given.items()}
    return Fires(
        alert,
        "warning",
        20,
        given | done,
        "manager project user",
        f'Manager "login1:9123" (project "fit") of "user01" had 13 {text} in 15m.',
        {"the pods are replicas": {old: "6x13 12x9", old.replace(counter, "done"): "6x13 12x9"}},
    )


WORKQUEUE_CASES: list[Case] = [
    _handed_over("WorkQueueTasksFailing", "failed", "tasks fail"),
    _handed_over("WorkQueueTasksExhausted", "exhausted", "attempts stopped at a resource limit"),
]
