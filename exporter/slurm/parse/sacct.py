"""The output of sacct: a row for each ended run, followed by the rows of its steps."""

from collections.abc import Mapping, Sequence

from exporter.core.source import Reading
from exporter.slurm.model import Accounted, Job
from exporter.slurm.parse import values
from exporter.slurm.parse.ranges import array_tasks
from exporter.slurm.parse.resources import resources, tres

FORMAT = (
    "JobIDRaw,JobID,State,Submit,Eligible,Start,End,Elapsed,AllocTRES,TotalCPU,TRESUsageInTot,"
    "Partition,Account"
)

_Row = Mapping[str, str]


def parse(text: str, separator: str, columns: str = FORMAT) -> Reading[list[Accounted]]:
    names = columns.split(",")
    runs: list[list[_Row]] = []
    skipped = 0
    for line in filter(None, text.split("\n")):
        cells = line.split(separator)
        row = dict(zip(names, cells, strict=False))
        job_id, _, step = row.get("JobIDRaw", "").partition(".")
        if len(cells) != len(names):
            skipped += 1
        elif not step:
            runs.append([row])
        elif runs and runs[-1][0]["JobIDRaw"] == job_id:
            runs[-1].append(row)
    accounted = []
    for own, *steps in runs:
        try:
            # A step that is still ending has not told its usage: a later window has the run.
            if all(values.instant(step["End"]) for step in steps):
                accounted.append(_with_usage(_job(own), own, steps))
        except ValueError:
            skipped += 1
    return Reading(accounted, skipped)


def _job(row: _Row) -> Job:
    job = Job(
        id=int(row["JobIDRaw"][:19]),
        state=values.state(row["State"]),
        account=values.text(row["Account"]),
        partition=values.name_list(row["Partition"]),
        resources=resources(row["AllocTRES"]),
        submit_time=values.instant(row["Submit"]),
        eligible_time=values.instant(row.get("Eligible", "")),
        start_time=values.instant(row["Start"]),
        end_time=values.instant(row["End"]),
        run_time=values.seconds(row["Elapsed"]),
    )
    job.array_job_id, job.array_task_id, job.tasks = array_tasks(row["JobID"])
    if job.state != "requeued":  # here it is an ending, not a wait
        job.drop_forecasts()
    return job


def _with_usage(job: Job, own: _Row, steps: Sequence[_Row]) -> Accounted:
    peaks = [values.size(tres(step["TRESUsageInTot"]).get("mem", "")) for step in steps]
    if not any(peaks):  # no step was listed, or the site gathers no usage
        return Accounted(job)
    return Accounted(job, values.duration(own["TotalCPU"]), max(filter(None, peaks)))
