"""The dashboards, by their path in grafana/."""

import json

from tools.dashboards.boards import (
    cluster,
    efficiency,
    exporter,
    job,
    nodes,
    pilots,
    queue,
    reports,
    scheduler,
    users,
    workqueue,
)

_MODULES = (
    cluster,
    queue,
    users,
    job,
    efficiency,
    reports,
    nodes,
    scheduler,
    workqueue,
    pilots,
    exporter,
)


def dashboards() -> dict[str, str]:
    return {
        f"dashboards/{board.name}.json": json.dumps(board.as_json(), indent=1) + "\n"
        for board in (module.BOARD for module in _MODULES)
    }
