"""Slurm by slurmrestd, in the newest API version that both sides have."""

import asyncio
import contextlib
import re
import ssl
import time
from collections.abc import Sequence
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import aiohttp
from aiohttp.connector import Connection
from msgspec.structs import replace
from yarl import URL

from exporter.core.background import SerialThread
from exporter.core.errors import SettingsError, SourceError
from exporter.core.settings import is_host_name
from exporter.core.source import Reading
from exporter.slurm.accounting import Accounted, NotOfferedError, RunQuery
from exporter.slurm.backends import one_job
from exporter.slurm.backends.base import Ability, Backend, Reader, make_reader
from exporter.slurm.backends.token import read_token, token_user
from exporter.slurm.config import SlurmConfig
from exporter.slurm.gpus import placed_key
from exporter.slurm.inputs import Query
from exporter.slurm.job_texts import JobTexts
from exporter.slurm.model import Allocation, Job, Queue
from exporter.slurm.parse import controller, rest, rest_accounting, rest_controller, rest_jobs
from exporter.slurm.parse.squeue import Detail
from exporter.slurm.parse.sstat import StepUsage
from exporter.slurm.settings import SlurmSettings

VERSIONS = tuple(f"v0.0.{number}" for number in range(45, 39, -1))

_NOT_AUTHENTICATED = (401, 403, 511)
_STATUS_LINE = re.compile(rb"HTTP/1\.1 [45][0-9][0-9] [ -~]{0,64}\r\n")


class _FirstReply(asyncio.Protocol):
    """Slurm 26.05 follows each refusal with a second one, and aiohttp would then keep neither."""

    def __init__(self, http: Any) -> None:
        self._http: asyncio.Protocol = http

    def data_received(self, data: bytes) -> None:
        second = _STATUS_LINE.search(data, 1)
        self._http.data_received(data[: second.start()] if second else data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._http.connection_lost(exc)


class _Connector(aiohttp.BaseConnector):
    """Puts `_FirstReply` between each connection and aiohttp."""

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        connection = await super().connect(*arguments, **options)
        if transport := connection.transport:
            transport.set_protocol(_FirstReply(transport.get_protocol()))
        return connection


class _TcpConnector(_Connector, aiohttp.TCPConnector):
    pass


class _UnixConnector(_Connector, aiohttp.UnixConnector):
    pass


class NotAuthenticatedError(SourceError):
    """The token is missing or was refused."""


class RestClient:
    def __init__(self, settings: SlurmSettings) -> None:
        """SettingsError if the URL or the certificate authority cannot be used."""
        self.version: str | None = None
        self._token_file = settings.token_file
        self._thread = SerialThread()
        self._limit = settings.rest_max_mebibytes << 20
        self._base, self._socket = _parse_url(settings.rest_url or "")
        self._where = self._socket or str(self._base.origin())
        self._tls: ssl.SSLContext | bool = True
        if settings.ca_file:
            try:
                self._tls = ssl.create_default_context(cafile=settings.ca_file)
            except OSError:
                raise SettingsError(f"{settings.ca_file} holds no PEM certificate") from None

    async def account(self) -> str:
        """The token's user; empty without a token."""
        return token_user(await self._token())

    async def get(self, path: str) -> bytearray:
        """The body of `/slurm/VERSION/path`. SourceError on any fault, or past the size limit."""
        # Slurm may have been upgraded since the last request.
        for version in dict.fromkeys(filter(None, (self.version, *VERSIONS))):
            if (body := await self.get_in(version, path)) is not None:
                return body
        raise SourceError(
            f"{self._where} offers none of the API versions {VERSIONS[-1]} to {VERSIONS[0]}: "
            "check --slurm.rest-url, or before Slurm 23.11 use the commands"
        )

    async def get_in(self, version: str, path: str, api: str = "slurm") -> bytearray | None:
        """None if slurmrestd has no such version or path."""
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
        if token := await self._token():
            headers["X-SLURM-USER-TOKEN"] = token
        url = f"{str(self._base).rstrip('/')}/{api}/{version}/{path}"
        try:
            async with (
                self._session() as session,
                # A redirect would take the token elsewhere.
                session.get(url, headers=headers, allow_redirects=False) as response,
            ):
                if response.status == 404:
                    return None
                status, body = response.status, await self._read(response)
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "it is not valid")
            raise SourceError(
                f"the certificate of {self._where} is not trusted ({cause}): see --slurm.ca-file"
            ) from None
        except aiohttp.ClientConnectorError as error:
            raise SourceError(f"cannot reach {self._where}: {error.os_error}") from None
        except aiohttp.ClientError as error:  # its text can hold the request's headers
            raise SourceError(
                f"the reply of {self._where} is cut short, or not HTTP ({type(error).__name__})"
            ) from None
        if status != 200 and not (
            api == "slurm" and await asyncio.to_thread(rest.lacks_only_accounting, body)
        ):
            raise self._error(status, await asyncio.to_thread(rest.faults, body))
        self.version = version
        return body

    async def _token(self) -> str:
        return await self._thread.run(read_token, self._token_file) if self._token_file else ""

    def _session(self) -> aiohttp.ClientSession:
        """One for each request, since an idle connection holds one of slurmrestd's few places.

        Asking it for `Connection: close` instead makes it write that header after the body.
        """
        connector = _UnixConnector(self._socket) if self._socket else _TcpConnector(ssl=self._tls)
        return aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(),  # --refresh.timeout is the only one
            auto_decompress=False,
            read_bufsize=1 << 20,
        )

    async def _read(self, response: aiohttp.ClientResponse) -> bytearray:
        body = bytearray()
        while max(len(body), response.content_length or 0) <= self._limit:
            if not (chunk := await response.content.readany()):
                return body
            body += chunk
        raise SourceError(
            f"slurmrestd's reply is larger than the limit of {self._limit >> 20} MiB "
            "(--slurm.rest-max-mebibytes): read a cluster of this size with Slurm's commands, "
            "which also accept --slurm.token-file"
        )

    def _error(self, status: int, said: str) -> SourceError:
        message = f"{self._where} answered {status}{': ' if said else ''}{said}"
        if status not in _NOT_AUTHENTICATED and "authentication" not in said:
            return SourceError(message)
        cause = f"the token in {self._token_file} has expired, or is not this cluster's"
        if not self._token_file:
            cause = "it wants a token: give --slurm.token-file"
        elif status == 401:  # it did not get as far as asking slurmctld
            cause = "it refuses the token, or is older than 23.11"
        return NotAuthenticatedError(f"{message} ({cause})")


def _parse_url(text: str) -> tuple[URL, str]:
    """The base URL, and the path of the Unix socket if it is one."""
    if text.startswith("unix:/"):
        return URL("http://localhost"), "/" + text.removeprefix("unix:").lstrip("/")
    try:
        url = URL(text)
        has_peer = url.host and is_host_name(url.host) and url.port
        if url.scheme in ("http", "https") and has_peer and not url.query_string:
            return url.with_fragment(None), ""
    except ValueError:
        pass
    raise SettingsError("--slurm.rest-url takes http://HOST:PORT, https://HOST or unix:///PATH")


T = TypeVar("T")

_FIRST_WITH_CONF = "v0.0.45"


class RestBackend(Backend):
    abilities = frozenset({Ability.LIVE})
    jobs_source_name = "slurmrestd-jobs"
    config_source_name = "slurmrestd-config"
    allocations_source_name = "slurmrestd-job"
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
        if cut_arrays := rest_jobs.query(jobs):
            with contextlib.suppress(SourceError):  # they then count in hpc_exporter_omitted
                states = await self.client.get(f"jobs/state/?{cut_arrays}")
                jobs = await asyncio.to_thread(rest_jobs.mend, jobs, states)
        queue = Queue(jobs, listed, has_allocations=bool(detail))
        return Reading(queue, reading.skipped, faults=reading.faults)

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

    async def allocations(self, jobs: Sequence[Job]) -> dict[int, tuple[Allocation, ...]]:
        """It is asked only where the reply with all jobs' details cannot be had."""
        wanted, found = placed_key(jobs[0]), (await self.jobs_by_id(jobs[0].id)).value.jobs
        return {job.id: job.allocations for job in found if placed_key(job) == wanted}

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

    async def steps(self, job: Job) -> list[StepUsage]:
        return await one_job.steps(job, None, self._sstat_socket)

    async def pings(self) -> Reading[controller.Pings]:
        body, self._pings = self._pings, None
        reading = controller.parse_rest(body or await self.client.get("ping/"))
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
            "users": query.user and query.user.split(","),
            "account": query.accounts,
            "partition": query.partitions,
            "job_name": query.names,
            "show_duplicates": "true",
            "disable_truncate_usage_time": "true",
            "skip_steps": None if query.with_steps else "true",
        }
        given = {name: value for name, value in options.items() if value}
        path = f"jobs/?{urlencode(given, doseq=True)}"
        body = await self.client.get_in(self.client.version or "", path, "slurmdb")
        if body is None:
            raise NotOfferedError("slurmrestd has no slurmdb paths: add slurmdbd to its option -s")
        query.on_answer()
        parse = rest_accounting.parse
        return await asyncio.to_thread(parse, body, query.max_rows, query.with_request)

    async def listed_texts(self, job_id: int) -> dict[int, JobTexts]:
        body = await self.client.get_in(self.client.version or "", f"job/{job_id}")
        return rest_accounting.listed_texts(body) if body else {}

    async def accounted_texts(self, job_ids: Sequence[str]) -> dict[int, JobTexts]:
        path = f"jobs/?{urlencode({'step': job_ids, 'skip_steps': 'true'}, doseq=True)}"
        body = await self.client.get_in(self.client.version or "", path, "slurmdb")
        return rest_accounting.texts(body) if body else {}

    async def is_operator(self, account: str) -> bool | None:
        """Only slurmdbd tells. It may be down or slow, and slurmrestd need not offer its paths."""
        with contextlib.suppress(SourceError, TimeoutError):
            async with asyncio.timeout(5):
                path = f"user/{quote(account, safe='')}"
                if body := await self.client.get_in(self.client.version or "", path, "slurmdb"):
                    return rest_controller.shows_operator(body)
        return None
