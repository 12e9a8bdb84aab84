"""The queue, the configuration and the cluster's own records, from slurmrestd."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.backends.readers import Reader, Readers, reader
from exporter.slurm.backends.rest_client import RestClient
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import Job
from exporter.slurm.parse import rest_arrays, rest_cluster, rest_controller, rest_jobs
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.settings import SlurmSettings

T = TypeVar("T")

_FIRST_WITH_CONF = "v0.0.45"


class RestBackend:
    jobs_source_name = "slurmrestd-jobs"
    site_source_name = "slurmrestd-config"

    def __init__(self, settings: SlurmSettings) -> None:
        self.client = RestClient(settings)
        self.readers = Readers(
            nodes=self._reader("nodes", rest_cluster.nodes),
            partitions=self._reader("partitions", rest_cluster.partitions),
            statistics=self._reader("diag", rest_controller.statistics),
            shares=self._reader("shares", rest_cluster.shares),
            licenses=self._reader("licenses", rest_cluster.licenses),
            reservations=self._reader("reservations", rest_cluster.reservations),
        )

    async def jobs(self, detail: Detail, user: str | None) -> Reading[list[Job]]:
        # Without the default flag DETAIL, the reply no longer lists every core of each job's nodes.
        body = await self.client.get("jobs/" if detail else "jobs/?flags=ALL")
        with_comments = detail is Detail.COMMENTS
        reading = await asyncio.to_thread(rest_jobs.parse, body, time.time(), with_comments)
        jobs = [job for job in reading.value if user in (None, job.user)]
        if cut_arrays := rest_arrays.query(jobs):
            with contextlib.suppress(SourceError):  # they then count in hpc_exporter_omitted
                states = await self.client.get(f"jobs/state/?{cut_arrays}")
                jobs = await asyncio.to_thread(rest_arrays.mend, jobs, states)
        return Reading(jobs, reading.skipped)

    async def site(self) -> Reading[SlurmConfig]:
        client, account = self.client, await self.client.account()
        may_have_conf = client.version in (None, _FIRST_WITH_CONF)
        if may_have_conf and (body := await client.get_in(_FIRST_WITH_CONF, "conf")):
            return Reading(rest_controller.site_by_conf(body, account))
        return Reading(rest_controller.site_by_ping(await client.get("ping/"), account))

    def _reader(self, path: str, parse: Callable[[bytearray], Reading[T]]) -> Reader[T]:
        return reader(f"slurmrestd-{path}", lambda: self.client.get(f"{path}/"), parse)
