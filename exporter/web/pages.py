"""The pages for people. All their links are relative, so they work behind a path prefix."""

import functools
import itertools
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from aiohttp import web
from markupsafe import Markup

from exporter import __version__
from exporter.core.words import printable
from exporter.reports import gather, jobs, node, past
from exporter.reports.model import Link, NoReportError, Report
from exporter.service import Service
from exporter.web.connections import Turns, retry_after

if TYPE_CHECKING:
    from jinja2 import Template

PATIENCE = 4.0  # then a person gets what is known, and the readings go on for the next request
PAGES_AT_ONCE, MAX_PAGES = 8, 64  # of one client

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "form-action 'self'; base-uri 'none'",
    "Cache-Control": "no-store",
}
_TITLES = {400: "Not understood", 403: "Private", 404: "Not found", 429: "Too many requests"}
_TITLES[past.STILL_READING] = "One moment"
_RANGE = ("since", "until")
_LIKE_A_JOB_ID = re.compile(r"[0-9]+(?:[_+][0-9]+)?")


class Pages:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._turns = Turns("pages", at_once=PAGES_AT_ONCE, most=MAX_PAGES)

    def add_to(self, app: web.Application) -> None:
        app.router.add_get("/", self._status)
        app.router.add_get("/find", self._find)
        app.router.add_get("/job/{id:.+}", self._job)
        app.router.add_get("/jobs", self._jobs)
        app.router.add_get("/node/{name:.+}", self._node)
        app.router.add_get("/manager/{name:.+}", self._run)

    async def _status(self, request: web.Request) -> web.Response:
        async def with_sources() -> Report:
            cluster, typed, part = self._cluster(request), _range(request), None
            if any(typed):
                span = past.span_of_page(*typed)
                part = await node.what_went_wrong(
                    self._service, cluster, span, _deadline(), key=typed
                )
            report = await gather.status(self._service, cluster, _deadline(), part)
            return gather.with_sources(report, self._service)

        return await self._respond(request, with_sources)

    async def _job(self, request: web.Request) -> web.Response:
        job_id, cluster = request.match_info["id"], self._cluster(request)
        return await self._respond(
            request, lambda: gather.job(self._service, cluster, job_id, _deadline())
        )

    async def _jobs(self, request: web.Request) -> web.Response:
        async def make() -> Report:
            cluster, typed = self._cluster(request), _range(request)
            only = jobs.filter_of({name: request.query.getall(name, []) for name in jobs.FILTERS})
            span = past.span_of_page(*typed)
            return await jobs.read(self._service, cluster, span, only, _deadline(), key=typed)

        return await self._respond(request, make, (*jobs.FILTERS, *_RANGE))

    async def _node(self, request: web.Request) -> web.Response:
        async def make() -> Report:
            cluster, typed = self._cluster(request), _range(request)
            name, span = request.match_info["name"], past.span_of_page(*typed)
            return await node.read(self._service, cluster, name, span, _deadline(), key=typed)

        return await self._respond(request, make, _RANGE)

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
        self, request: web.Request, make: Callable[[], Awaitable[Report]], form: Sequence[str] = ()
    ) -> web.Response:
        """`form` has the parameters that the page lets a person change."""
        status, headers = 200, HEADERS
        try:
            async with self._turns.take():
                report = await make()
        except NoReportError as refusal:
            status, headers = refusal.status, HEADERS | retry_after(refusal.retry_seconds)
            report = Report(_TITLES.get(status, "No answer"), str(refusal), "warning")
            if status == past.STILL_READING:
                headers |= {"Refresh": str(refusal.retry_seconds)}
        depth = request.rel_url.raw_path.count("/") - 1
        page = _template().render(
            report=report,
            form={name: ",".join(request.query.getall(name, [])) for name in form},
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


def _range(request: web.Request) -> tuple[str | None, str | None]:
    since, until = (request.query.get(name, "").strip() or None for name in _RANGE)
    return since, until


def _path(link: Link, cluster: str) -> str:
    if not link.is_filter:
        return f"{link.kind}/{_segment(link.name)}{_query(cluster)}"
    return f"jobs?{link.kind}={_segment(link.name)}{_query(cluster).replace('?', '&')}"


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
    environment.filters["path"] = _path
    environment.filters["width"] = lambda share: f"{min(max(share, 0), 1):.1%}"
    environment.tests["numeric_in"] = lambda column, table: table.is_numeric(column)
    return environment.get_template("page.html")


async def page(_: web.Request) -> web.Response:
    return web.Response(text=_html(), content_type="text/html", headers=HEADERS)


@functools.cache
def _html() -> str:
    from markdown_it import MarkdownIt  # most servers never show this page

    package, markdown = (
        files("exporter"),
        MarkdownIt(options_update={"html": False}).enable("table"),
    )
    tokens = markdown.parse((package / "shipped/alerts.md").read_text(encoding="utf-8"))
    for before, token in itertools.pairwise(tokens):
        if before.type == "heading_open":
            before.attrSet("id", token.content.lower().replace(" ", "-"))
        for child in token.children or ():
            if ".md" in str(child.attrGet("href")):  # the manual's other pages are not served
                child.attrs = {"title": f"docs/{child.attrs['href']}"}
    style = (package / "web/templates/page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Runbook</title>'
        f'<meta name="viewport" content="width=device-width"><style>{style}</style>'
        f"<main>{markdown.renderer.render(tokens, markdown.options, {})}</main></html>"
    )
