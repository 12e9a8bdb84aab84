"""Managers' jobs, and worker jobs as they stand."""

from exporter.core.collector import Collector
from exporter.core.metrics import Samples
from exporter.pilots import metrics, workers
from exporter.pilots.inputs import FOUND, SURVEY, Found
from exporter.pilots.survey import Survey, time_left
from exporter.slurm import privacy
from exporter.workqueue.collectors.manager import labels_of
from exporter.workqueue.inputs import ROSTER
from exporter.workqueue.model import Roster


def build(surveyed: Survey, roster: Roster, found: Found) -> Samples:
    samples, now = Samples(), surveyed.queue.time
    for manager, job, method in found.joined:
        samples.set(metrics.MANAGER_JOB, (manager.name, str(job.id), method), 1)
        samples.set(metrics.MANAGER_TIME_LEFT, labels_of(manager), time_left(job, now))
    workers.fill_jobs(samples, found.pilots, now)
    workers.fill_use(samples, found.pilots, roster)
    return samples


COLLECTOR = Collector("pilot", inputs=[SURVEY, ROSTER, FOUND], privacy=privacy.JOBS, build=build)
