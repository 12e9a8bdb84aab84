"""The pages for people. All their links are relative, so they work behind a path prefix."""

import functools
import re
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from aiohttp import web
from markupsafe import Markup

from exporter import __version__
from exporter.core.printable import printable
from exporter.explain.reports.model import NoReportError, Report
from exporter.service import Service
from exporter.views import gather
from exporter.web.turns import Turns, retry_after

if TYPE_CHECKING:
    from jinja2 import Template

PATIENCE = 4.0  # then a person gets what is known, and the readings go on for the next request
PAGES_AT_ONCE, MAX_PAGES = 8, 64  # of one client

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "form-action 'self'; base-uri 'none'",
    "Cache-Control": "no-store",
}
_TITLES = {400: "Not a job id", 403: "Private", 404: "Not found", 429: "Too many requests"}
_LIKE_A_JOB_ID = re.compile(r"[0-9]+(?:[_+][0-9]+)?")


class Pages:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._turns = Turns("pages", at_once=PAGES_AT_ONCE, most=MAX_PAGES)

    def add_to(self, app: web.Application) -> None:
        app.router.add_get("/", self._status)
        app.router.add_get("/find", self._find)
        app.router.add_get("/job/{id:.+}", self._job)
        app.router.add_get("/manager/{name:.+}", self._run)

    async def _status(self, request: web.Request) -> web.Response:
        async def with_sources() -> Report:
            report = await gather.status(self._service, self._cluster(request), _deadline())
            return gather.with_sources(report, self._service)

        return await self._respond(request, with_sources)

    async def _job(self, request: web.Request) -> web.Response:
        job_id, cluster = request.match_info["id"], self._cluster(request)
        return await self._respond(
            request, lambda: gather.job(self._service, cluster, job_id, _deadline())
        )

    async def _run(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return await self._respond(request, lambda: gather.run(self._service, name, _deadline()))

    async def _find(self, request: web.Request) -> web.Response:
        """Where the box leads. A form cannot put its text into a path without JavaScript."""
        name = request.query.get("name", "").strip()[:300]
        kind = "job" if _LIKE_A_JOB_ID.fullmatch(name) else "manager"
        path = f"{kind}/{_segment(name)}" if name else ""
        return web.Response(
            status=303, headers={"Location": f"./{path}{_query(self._cluster(request))}"}
        )

    def _cluster(self, request: web.Request) -> str:
        """An alert's link has Prometheus's `cluster` label, also for the cluster at /metrics."""
        name = request.query.get("cluster", "")
        return name if name in self._service.clusters else ""

    async def _respond(
        self, request: web.Request, make: Callable[[], Awaitable[Report]]
    ) -> web.Response:
        status, headers = 200, HEADERS
        try:
            async with self._turns.take():
                report = await make()
        except NoReportError as refusal:
            status, headers = refusal.status, HEADERS | retry_after(refusal.retry_seconds)
            report = Report(_TITLES.get(status, "No answer"), str(refusal), "warning")
        depth = request.rel_url.raw_path.count("/") - 1
        page = _template().render(
            report=report,
            root="../" * depth or "./",
            cluster=self._cluster(request),
            query=_query(self._cluster(request)),
            clusters=list(self._service.clusters),
            has_default="" in self._service.slurm,
            probes=list(self._service.by_path())[1:],
            version=__version__,
        )
        return web.Response(status=status, text=page, content_type="text/html", headers=headers)


def _deadline() -> float:
    return time.monotonic() + PATIENCE


def _query(cluster: str) -> str:
    return f"?{urlencode({'cluster': cluster})}" if cluster else ""


def _segment(name: str) -> str:
    return quote(name, safe=":", errors="replace")


def _shown(value: object) -> object:
    """Macros give `Markup`, whose parts have been through here already."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@functools.cache
def _template() -> "Template":
    import jinja2  # a server that shows no page starts sooner and stays smaller

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("exporter.web"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    environment.filters["segment"] = _segment
    environment.filters["width"] = lambda share: f"{min(max(share, 0), 1):.1%}"
    environment.tests["numeric_in"] = lambda column, table: table.is_numeric(column)
    return environment.get_template("page.html")
