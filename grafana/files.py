"""The generated files, by their path in this folder."""

import json

from grafana.boards import (
    cluster,
    efficiency,
    exporter,
    job,
    nodes,
    pilots,
    queue,
    scheduler,
    users,
    workqueue,
)

_MODULES = (cluster, queue, users, job, efficiency, nodes, scheduler, workqueue, pilots, exporter)


def everything() -> dict[str, str]:
    return {
        f"dashboards/{board.name}.json": json.dumps(board.as_json(), indent=1) + "\n"
        for board in (module.BOARD for module in _MODULES)
    }
