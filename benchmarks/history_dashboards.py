"""What each dashboard costs Prometheus, on a generated week of a large site.

Run it as root: python -m benchmarks.history_dashboards [FOLDER]. A FOLDER keeps the history for the
next run. The goals are 3 CPU seconds a load at the default range, and 500 MB a query at 7 days.
"""

import re
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import history
from benchmarks.history_site import DAY, END, SCRAPE, jobs_submitted
from tests.lab import sandbox
from tests.lab.processes import cpu_seconds
from tests.support import monitoring
from tests.support.grafana import Page

DAYS = 7


def heap_megabytes(pid: int) -> float:
    """Resident memory without the blocks' files, which the kernel can drop."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) * 1024 / 1e6


def peak_megabytes(pid: int, work: Callable[[], object]) -> float:
    worker, peak = threading.Thread(target=work), 0.0
    worker.start()
    while worker.is_alive():
        worker.join(0.01)
        peak = max(peak, heap_megabytes(pid))
    return peak


def measure(folder: Path, title: str, dashboard: dict, **chosen: str) -> None:
    with history.serve(folder) as prometheus:
        pid, answered = prometheus.pid, []

        def load(span: int | None, collapsed: bool) -> None:
            page = Page(prometheus, dashboard, END - SCRAPE, span, **chosen)
            found = [bool(page.answer(*each)) for each in monitoring.targets(dashboard, collapsed)]
            answered.append(f"{sum(found)}/{len(found)}")

        before = cpu_seconds(pid)
        load(None, collapsed=False)
        default = cpu_seconds(pid) - before
        peak = peak_megabytes(pid, partial(load, DAYS * DAY, collapsed=True))
        week = cpu_seconds(pid) - before - default
        print(f"{title:<16}{default:9.2f}{answered[0]:>11}{week:11.2f}{peak:9.0f}{answered[1]:>11}")


def main() -> None:
    sandbox.enter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)
        if not any(folder.glob("*/index")):
            history.generate(folder, DAYS)
        print(f"{'':16}{'default range':>20}{'7 days, every row open':>31}")
        print(f"{'':16}{'CPU s':>9}{'with data':>11}{'CPU s':>11}{'peak MB':>9}{'with data':>11}")
        dashboards = monitoring.dashboards()
        for name, dashboard in dashboards.items():
            measure(folder, name, dashboard)
        task = next(job.array for job in jobs_submitted(END - 2 * DAY) if job.array)
        measure(folder, "job, old task", dashboards["job"], job_id="_".join(task.values()))
    with tempfile.TemporaryDirectory() as scratch:
        history.generate_old_reports(Path(scratch))
        measure(Path(scratch), "reports, 0.2.0's", dashboards["reports"])


if __name__ == "__main__":
    main()
