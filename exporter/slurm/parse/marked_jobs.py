"""Allocations from a live `scontrol -d show job`, which no free text can imitate.

scontrol is given a time format that ends in a secret mark. From a record's marked LastSchedEval
to its MinCPUsNode, all is Slurm's own text.
"""

import re
from collections.abc import Mapping

from exporter.slurm.model import Allocation, Job
from exporter.slurm.parse import scontrol_job
from exporter.slurm.parse.ranges import expand_hosts

_JOB_ID = re.compile(r"\nJobId=([0-9]{1,18}) ")
_NODE_LIST = re.compile(r"\sNodeList=(\S*)")
MAX_RECORD_CHARACTERS = 32 << 20


class MarkedJobs:
    """Finds, as the text streams, the allocations of those of `jobs` that it shows beyond doubt.

    A record's id stands before its name, so any `JobId=` line since the record before may be the
    real one. A record is taken only if there is one such line, or if it is the output's first.
    """

    def __init__(self, jobs: Mapping[int, Job], mark: str) -> None:
        self.found: dict[int, tuple[Allocation, ...]] = {}
        self.time_format = f"%s{mark}"
        self._jobs = jobs
        self._anchor = re.compile(rf"LastSchedEval=[0-9]++{re.escape(mark)}")
        self._start = re.compile(rf" StartTime=([0-9]++){re.escape(mark)}")
        self._rest = "\n"
        self._is_first = True

    def feed(self, chunk: bytes) -> None:
        """ValueError if a record is past MAX_RECORD_CHARACTERS."""
        text, position = self._rest + chunk.decode(errors="replace"), 0
        while anchor := self._anchor.search(text, position):
            end = text.find("MinCPUsNode=", anchor.end())
            if end < 0:
                break
            self._take(text[position : anchor.start()], text[anchor.end() : end])
            position, self._is_first = end, False
        self._rest = text[position:]
        if len(self._rest) > MAX_RECORD_CHARACTERS:
            raise ValueError(f"a record exceeds the limit of {MAX_RECORD_CHARACTERS >> 20} MiB")

    def _take(self, above: str, own: str) -> None:
        ids = _JOB_ID.findall(above)
        job = self._jobs.get(int(ids[0])) if ids and (self._is_first or len(ids) == 1) else None
        if not job or not (nodes := _NODE_LIST.search(own)):
            return
        # With another start or other nodes, it was requeued or resized since squeue listed it.
        same_start = self._start.findall(above)[-1:] == [str(job.start_time)]
        if same_start and set(expand_hosts(nodes[1])) == set(expand_hosts(job.node_list)):
            self.found[job.id] = scontrol_job.allocations(own)
