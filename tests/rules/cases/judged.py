"""Adds to a case the series that the exporter would work out from the case's other series."""

from collections import defaultdict

from exporter.slurm.causes.waits import Obstacles
from exporter.slurm.cluster import Node
from exporter.slurm.collectors import job
from exporter.slurm.model import ENDED_STATES, Job
from exporter.slurm.story import Surroundings

_SUBJECTS = ("node", "job_id", "instance")


def with_judgements(given, labels_of):
    """`labels_of` turns a series' words into its labels, with the usual node and job."""
    subjects = defaultdict(lambda: defaultdict(list))
    for words, values in given.items():
        if values is not None:
            name, _, rest = words.partition(" ")
            labels = labels_of(name, rest)
            whose = " ".join(f"{key}={labels[key]}" for key in _SUBJECTS if key in labels)
            subjects[whose][name].append((labels, values))
    judged = {}
    for whose, series in subjects.items():
        for words, values in (*_node_status(series), *_job_ending(series)):
            judged[f"{words} {whose}"] = values
    return {**given, **judged}


def _node_status(series):
    """If one of its series comes and goes, so does the status."""
    flags = series["slurm_node_flag"]
    for labels, values in series["slurm_node_state"]:
        node = Node("", labels["state"], tuple(each["flag"] for each, _ in flags))
        changing = (each for _, each in flags if isinstance(each, str))
        yield f"slurm_node_status status={node.status.code}", next(changing, values)


def _job_ending(series):
    """A cause that the case gives itself stands for what accounting adds."""
    status = {
        name: int(value)
        for name in ("exit_code", "exit_signal")
        for _, value in series[f"slurm_job_{name}"]
    }
    for labels, values in series["slurm_job_state"]:
        if labels["state"] in ENDED_STATES:
            ran = Job(0, labels["state"], start_time=1, node_list="c1", **status)
            samples = job.build_causes([ran], {}, Obstacles(Surroundings(0)), {})
            for _, cause in () if series["slurm_job_cause_info"] else samples[job.CAUSE]:
                yield f"slurm_job_cause_info cause={cause}", values
            for (_, kind), number in samples[job.FATAL_SIGNAL].items():
                yield f"slurm_job_fatal_signal kind={kind}", number
