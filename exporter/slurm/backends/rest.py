"""Slurm by slurmrestd."""

import asyncio
import contextlib
import time
from typing import TypeVar
from urllib.parse import quote, urlencode

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.backends import one_job
from exporter.slurm.backends.base import Ability, Backend, Reader, make_reader
from exporter.slurm.backends.rest_client import NotAuthenticatedError, RestClient
from exporter.slurm.config import SlurmConfig
from exporter.slurm.history.archive import NotOfferedError, RunQuery
from exporter.slurm.history.runs import Accounted
from exporter.slurm.model import Job
from exporter.slurm.parse import pings, rest_accounting, rest_arrays, rest_controller, rest_jobs
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.parse.sstat import Step
from exporter.slurm.query import Query
from exporter.slurm.queue import Queue
from exporter.slurm.settings import SlurmSettings

T = TypeVar("T")

_FIRST_WITH_CONF = "v0.0.45"


class RestBackend(Backend):
    abilities = frozenset({Ability.LIVE})
    jobs_source_name = "slurmrestd-jobs"
    config_source_name = "slurmrestd-config"
    ping_source_name = "slurmrestd-ping"
    accounting_source_name = "slurmrestd-accounting"

    def __init__(self, settings: SlurmSettings) -> None:
        self.client = RestClient(settings)
        self._pings: bytearray | None = None  # what the last reading of the configuration got
        self._had_conf = False
        self._sstat_socket = settings.sstat_socket
        if settings.sstat_socket:
            self.abilities |= {Ability.USAGE, Ability.USAGE_BY_HELPER}

    def reader(self, query: Query[T]) -> Reader[T] | None:
        if not query.rest:
            return None
        path, parse, options = query.rest
        return make_reader(
            f"slurmrestd-{path}", lambda: self.client.get(f"{path}/{options}"), parse
        )

    async def jobs(self, detail: Detail, user: str | None) -> Reading[Queue]:
        # Without the default flag DETAIL, the reply no longer lists every core of each job's nodes.
        body = await self.client.get("jobs/" if detail else "jobs/?flags=ALL")
        listed, with_comments = time.time(), detail is Detail.COMMENTS
        reading = await asyncio.to_thread(rest_jobs.parse, body, listed, with_comments)
        jobs = [job for job in reading.value if user in (None, job.user)]
        if cut_arrays := rest_arrays.query(jobs):
            with contextlib.suppress(SourceError):  # they then count in hpc_exporter_omitted
                states = await self.client.get(f"jobs/state/?{cut_arrays}")
                jobs = await asyncio.to_thread(rest_arrays.mend, jobs, states)
        return Reading(Queue(jobs, listed), reading.skipped, faults=reading.faults)

    async def jobs_by_id(self, job_id: int) -> Reading[Queue]:
        try:
            body = await self.client.get_in(self.client.version or "", f"job/{job_id}")
        except SourceError as error:
            if "Invalid job id" not in str(error):
                raise
            body = None
        listed = time.time()
        reading = rest_jobs.parse(body, listed) if body else Reading([])
        return Reading(Queue(reading.value, listed), reading.skipped)

    async def config(self) -> SlurmConfig:
        client, account = self.client, await self.client.account()
        may_have_conf = self._had_conf or client.version in (None, _FIRST_WITH_CONF)
        if may_have_conf and (body := await client.get_in(_FIRST_WITH_CONF, "conf")):
            self._had_conf = True
            return rest_controller.config_by_conf(body, account)
        if self._had_conf:  # a proxy can answer so while slurmrestd restarts
            raise SourceError(
                f"slurmrestd no longer offers the configuration in {_FIRST_WITH_CONF}: "
                "if that is intended, restart the exporter"
            )
        self._pings = await client.get("ping/")
        config = rest_controller.config_by_ping(self._pings, account)
        # These versions do not tell. If Slurm gathers no usage, sstat's rows have no figures.
        return replace(config, gathers_usage=bool(self._sstat_socket))

    async def steps(self, job: Job) -> list[Step]:
        return await one_job.steps(job, None, self._sstat_socket)

    async def pings(self) -> Reading[pings.Pings]:
        body, self._pings = self._pings, None
        reading = pings.parse_rest(body or await self.client.get("ping/"))
        if not any(reading.value.values()):  # a controller that refuses the token reads as down too
            try:
                await self.client.get("diag/")
            except NotAuthenticatedError:
                raise
            except SourceError:
                pass
        return reading

    async def records(self, query: RunQuery) -> Reading[list[Accounted]]:
        options = {
            "start_time": f"uts{query.begin}",  # v0.0.40 takes no plain number
            "end_time": f"uts{query.end}",
            "state": [state.upper() for state in query.states],
            "step": query.jobs,
            "users": query.user,
            "show_duplicates": "true",
            "disable_truncate_usage_time": "true",
            "skip_steps": None if query.with_steps else "true",
        }
        given = {name: value for name, value in options.items() if value}
        path = f"jobs/?{urlencode(given, doseq=True)}"
        body = await self.client.get_in(self.client.version or "", path, "slurmdb")
        if body is None:
            raise NotOfferedError("slurmrestd has no slurmdb paths: add slurmdbd to its option -s")
        return await asyncio.to_thread(rest_accounting.parse, body, query.max_rows)

    async def is_operator(self, account: str) -> bool | None:
        """Only slurmdbd tells. It may be down or slow, and slurmrestd need not offer its paths."""
        with contextlib.suppress(SourceError, TimeoutError):
            async with asyncio.timeout(5):
                path = f"user/{quote(account, safe='')}"
                if body := await self.client.get_in(self.client.version or "", path, "slurmdb"):
                    return rest_controller.shows_operator(body)
        return None
