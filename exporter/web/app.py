"""The HTTP paths."""

import math
import time

from aiohttp import web

from exporter.core.encoding import Encoder
from exporter.registry import choose_collectors
from exporter.service import Service
from exporter.slurm.story_reader import StoryRefusedError
from exporter.web import runbook
from exporter.web.exposition import respond
from exporter.web.pages import Pages
from exporter.web.turns import retry_after

SERVICE = web.AppKey("service", Service)

DEFAULT_SCRAPE_TIMEOUT = 10.0
ANSWER_MARGIN = 0.5
_NOT_ALLOWED = "the exporter's settings do not allow this target\n"


def make_app(service: Service) -> web.Application:
    app = web.Application()
    app[SERVICE] = service
    Pages(service).add_to(app)
    app.router.add_get("/runbook", runbook.page)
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
        return time.monotonic() + _patience(request), collectors & request.app[SERVICE].enabled
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None


def _patience(request: web.Request) -> float:
    header = "X-Prometheus-Scrape-Timeout-Seconds"
    try:
        timeout = float(request.headers.get(header, DEFAULT_SCRAPE_TIMEOUT))
    except ValueError:
        timeout = math.nan
    if not 0 < timeout < math.inf:
        raise ValueError(f"{header} must be a number of seconds")
    return max(timeout - ANSWER_MARGIN, timeout / 2)
