"""The HTTP paths, and the response that holds an exposition."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterable, Sequence

from aiohttp import web

from exporter.core.encoding import Encoder
from exporter.core.metrics import Samples
from exporter.service import Service, choose_collectors
from exporter.slurm.lookup import StoryRefusedError
from exporter.web.connections import SEND_BUFFER_BYTES, ConnectionLimits, Turns, retry_after
from exporter.web.pages import Pages

# Else one client's scrapes could fill the queue of the threads that all scrapes need.
_ENCODING = Turns("scrapes", at_once=1, most=ConnectionLimits.connections // 2)


async def respond(request: web.Request, encoder: Encoder, parts: Sequence[Samples]) -> web.Response:
    """The body is sent as fast as the client reads, so a slow client costs no copy of it."""
    codings = request.headers.get("Accept-Encoding", "").lower().split(",")
    gzip = "gzip" in (coding.partition(";")[0].strip() for coding in codings)
    accept = request.headers.get("Accept", "")
    async with _ENCODING.take():
        body = await asyncio.to_thread(encoder.encode, parts, accept, gzip)
    headers = {"Content-Type": body.content_type, "Content-Length": str(sum(map(len, body.pieces)))}
    if gzip:
        headers["Content-Encoding"] = "gzip"
    return web.Response(body=_chunks(body.pieces), headers=headers)


async def _chunks(pieces: Iterable[bytes]) -> AsyncIterator[bytes]:
    """Cuts large pieces and joins small ones, since each chunk costs a system call."""
    chunk = b""
    for piece in pieces:
        for start in range(0, len(piece), SEND_BUFFER_BYTES):
            chunk += piece[start : start + SEND_BUFFER_BYTES]
            if len(chunk) >= SEND_BUFFER_BYTES:
                yield chunk
                chunk = b""
    yield chunk


SERVICE = web.AppKey("service", Service)

DEFAULT_SCRAPE_TIMEOUT = 10.0
ANSWER_MARGIN = 0.5
_NOT_ALLOWED = "the exporter's settings do not allow this target\n"


def make_app(service: Service) -> web.Application:
    app = web.Application()
    app[SERVICE] = service
    Pages(service).add_to(app)
    app.router.add_get("/metrics", _metrics)
    app.router.add_get("/probe", _probe)
    app.router.add_get("/sd", _discovery)
    app.router.add_get("/-/healthy", _alive)
    app.router.add_get("/-/ready", _alive)
    return app


async def _alive(_: web.Request) -> web.Response:
    return web.Response(text="OK\n")


async def _metrics(request: web.Request) -> web.Response:
    target = request.app[SERVICE].metrics
    return await respond(request, target.encoder, (await target.collect(*_plan(request))).parts)


async def _probe(request: web.Request) -> web.Response:
    service, plan = request.app[SERVICE], _plan(request)
    match sorted(key for key in request.query if key in ("cluster", "job", "manager")):
        case ["cluster"]:
            target = service.clusters.get(request.query["cluster"])
        case ["manager"]:
            target = service.manager_target(request.query["manager"])
        case ["job"] | ["cluster", "job"]:
            return await _probe_job(request, *plan)
        case _:
            raise web.HTTPBadRequest(text="give one of job=ID, cluster=NAME, manager=HOST:PORT\n")
    if target is None:
        raise web.HTTPBadRequest(text=_NOT_ALLOWED)
    return await respond(request, target.encoder, (await target.collect(*plan)).parts)


async def _probe_job(request: web.Request, deadline: float, names: frozenset[str]) -> web.Response:
    cluster = request.app[SERVICE].slurm.get(request.query.get("cluster", ""))
    if cluster is None:
        raise web.HTTPBadRequest(text=_NOT_ALLOWED)
    try:
        job_id = request.query["job"]
        answer = await cluster.slurm.probe.answer(cluster.target, job_id, deadline, names)
    except StoryRefusedError as refusal:
        headers = retry_after(refusal.retry_seconds)
        return web.Response(status=refusal.status, text=f"{refusal}\n", headers=headers)
    return await respond(request, Encoder(), answer.parts)


async def _discovery(request: web.Request) -> web.Response:
    """Each group's address is the one Prometheus reached us at, so it needs no relabelling."""
    service = request.app[SERVICE]
    probes = [("cluster", name) for name in service.clusters]
    probes += [("manager", name) for name in service.managers]
    groups = [
        {
            "targets": [request.host],
            "labels": {
                "__metrics_path__": "/probe",
                f"__param_{kind}": name,
                "instance": name,
                **({"cluster": name} if kind == "cluster" else {}),
            },
        }
        for kind, name in probes
    ]
    return web.json_response(groups)


def _plan(request: web.Request) -> tuple[float, frozenset[str]]:
    """The deadline, and the collectors to run."""
    query = request.query
    try:
        collectors = choose_collectors(query.getall("collect[]", []), query.getall("exclude[]", []))
        return time.monotonic() + _scrape_timeout(request), collectors & request.app[
            SERVICE
        ].enabled
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


def _scrape_timeout(request: web.Request) -> float:
    header = "X-Prometheus-Scrape-Timeout-Seconds"
    try:
        timeout = float(request.headers.get(header, DEFAULT_SCRAPE_TIMEOUT))
    except ValueError:
        timeout = math.nan
    if not 0 < timeout < math.inf:
        raise ValueError(f"{header} must be a number of seconds")
    return max(timeout - ANSWER_MARGIN, timeout / 2)
