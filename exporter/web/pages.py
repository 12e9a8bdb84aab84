"""The pages for people."""

import asyncio
import functools
import math
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from aiohttp import web
from aiohttp.typedefs import Handler
from markupsafe import Markup, escape

from exporter import __version__
from exporter.core.words import printable
from exporter.reports import cells, find, gather, jobs, listed, node, past
from exporter.reports.model import Grid, Link, NoReportError, Report, Tone
from exporter.service import Service
from exporter.web.addresses import Addresses
from exporter.web.connections import Turns, retry_after
from exporter.web.runbook import anchor, runbook

if TYPE_CHECKING:
    from jinja2 import Template

PAGE_WAIT = 4.0  # then a person gets what is known, and the readings go on for the next request
PAGES_AT_ONCE, MAX_PAGES = 8, 64  # of one client
REFRESH_SECONDS = 60
FEW_SQUARES = 64

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "form-action 'self'; base-uri 'none'",
    "Cache-Control": "no-store",
}
_REFUSALS = {  # the title, and what the reader can do unless the refusal knows better
    past.STILL_READING: ("One moment", ""),
    400: ("Not understood", "Correct it, or type what you look for into the box."),
    403: ("Private", ""),
    404: ("Not found", "Check the spelling, or type what you look for into the box."),
    429: ("Too many requests", "Wait a moment. This page tries again by itself."),
    503: ("No answer", "Try again in a minute. The status shows which source is down."),
}
_RANGE = ("since", "until")
_OF_THE_VIEW = ("cluster", "list", "rows", "refresh")  # parameters that do not change a report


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
        app.router.add_get("/nodes", self._nodes)
        app.router.add_get("/manager/{name:.+}", self._run)
        app.router.add_get("/runs", self._runs)
        app.router.add_get("/runbook", self._runbook)
        app.middlewares.append(self._unknown_address)

    async def _status(self, request: web.Request) -> web.Response:
        async def with_sources() -> Report:
            cluster, typed, part = self._cluster(request), _range(request), None
            if any(typed):
                span = past.span_of_page(*typed)
                part = await node.what_went_wrong(
                    self._service, cluster, span, _deadline(), key=typed
                )
            report = await gather.status(self._service, cluster, _deadline(), part)
            report = replace(report, is_live=report.is_live and not any(typed))
            return gather.with_sources(report, self._service)

        return await self._respond(request, with_sources, _RANGE if any(_range(request)) else ())

    async def _job(self, request: web.Request) -> web.Response:
        job_id, cluster = request.match_info["id"], self._cluster(request)
        job_id = ids[0] if len(ids := find.job_ids(job_id)) == 1 and " " not in job_id else job_id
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
            if not {*name}.isdisjoint("[,"):
                return await node.read_several(self._service, cluster, name, _deadline())
            return await node.read(self._service, cluster, name, span, _deadline(), key=typed)

        return await self._respond(request, make, _RANGE)

    async def _nodes(self, request: web.Request) -> web.Response:
        names, cluster = request.query.get("name", "").strip(), self._cluster(request)
        return await self._respond(
            request, lambda: node.read_several(self._service, cluster, names, _deadline())
        )

    async def _run(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        return await self._respond(request, lambda: gather.run(self._service, name, _deadline()))

    async def _runs(self, request: web.Request) -> web.Response:
        user = request.query.get("user", "").strip()
        return await self._respond(
            request, lambda: gather.runs_of_user(self._service, user, _deadline())
        )

    async def _find(self, request: web.Request) -> web.Response:
        async def make() -> Report:
            typed, cluster = request.query.get("name", ""), self._cluster(request)
            alerts = (await asyncio.to_thread(runbook)).alerts
            found = await find.find(self._service, cluster, typed, alerts, _deadline())
            if isinstance(found, Link):
                raise web.HTTPSeeOther(self._addresses(request).of(found))
            return found

        return await self._respond(request, make)

    async def _runbook(self, request: web.Request) -> web.Response:
        """It asks no source, because people read it when those are down."""
        text = await asyncio.to_thread(runbook)
        return self._page(request, Report("Runbook", "", ""), runbook=text)

    @web.middleware
    async def _unknown_address(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not isinstance(request.match_info.http_exception, web.HTTPNotFound):
            return await handler(request)
        if request.path.rstrip("/") == "/status":
            raise web.HTTPSeeOther(self._addresses(request).page("", self._addresses(request).own))
        refusal = NoReportError(404, "There is no page at this address.", next_step=find.HINT)
        return self._refuse(request, refusal)

    def _cluster(self, request: web.Request) -> str:
        """An alert's link has Prometheus's `cluster` label, also for the cluster at /metrics."""
        name = request.query.get("cluster", "")
        return name if name in self._service.clusters else ""

    def _addresses(self, request: web.Request, closed: frozenset[str] = frozenset()) -> Addresses:
        own = tuple(each for each in request.query.items() if each[0] not in _OF_THE_VIEW)
        return Addresses(request.rel_url.raw_path, self._cluster(request), own, closed)

    async def _respond(
        self, request: web.Request, make: Callable[[], Awaitable[Report]], form: Sequence[str] = ()
    ) -> web.Response:
        """`form` has the parameters that the page lets a person change."""
        try:
            async with self._turns.take():
                report, key = await make(), request.query.get("list")
                if key is not None:
                    rows = request.query.get("rows", "")
                    report = await asyncio.to_thread(listed.report, report, key, rows)
                closed = await gather.closed_links(self._service, self._cluster(request))
        except NoReportError as refusal:
            return self._refuse(request, refusal, form if refusal.status != 403 else ())
        return self._page(request, report, closed=closed, form=form if key is None else ())

    def _refuse(
        self, request: web.Request, refusal: NoReportError, form: Sequence[str] = ()
    ) -> web.Response:
        title, usual_step = _REFUSALS.get(refusal.status, _REFUSALS[503])
        is_waiting = refusal.status == past.STILL_READING
        tone: Tone = "info" if is_waiting else "warning"
        lead, *rest = str(refusal).split(". ", 1) if refusal.status == 503 else [str(refusal)]
        report = Report(
            title,
            lead + "." * len(rest),
            tone,
            evidence="".join(rest),
            next_step=refusal.next_step or usual_step,
        )
        typed = request.match_info.get("id") or request.match_info.get("name", "")
        seconds = math.ceil(refusal.retry_seconds)
        response = self._page(
            request, report, form=form, typed=typed, refresh=seconds, is_refusal=True
        )
        response.set_status(refusal.status)
        response.headers.update(retry_after(refusal.retry_seconds))
        return response

    def _page(
        self,
        request: web.Request,
        report: Report,
        *,
        closed: frozenset[str] | None = None,
        form: Sequence[str] = (),
        typed: str = "",
        refresh: int = 0,
        **more: Any,
    ) -> web.Response:
        """Without `closed`, it is not known which pages this reader may open."""
        addresses = self._addresses(request, closed or frozenset())
        if report.is_live and request.query.get("refresh") != "off":
            refresh = REFRESH_SECONDS
        is_search = request.path == "/find"
        page = _template().render(
            {"runbook": None, "is_refusal": False} | more,
            report=report,
            to=addresses,
            form={name: ",".join(request.query.getall(name, [])) for name in form},
            typed=(request.query.get("name", "") if is_search else typed)[: find.LONGEST_TEXT],
            is_search=is_search,
            is_list="list" in request.query,
            refresh=refresh,
            made=cells.instant(time.time()).text,
            menu=[]
            if closed is None
            else [k for k in ("jobs", "nodes", "runs") if k not in closed],
            clusters={name: replace(addresses, cluster=name) for name in self._service.slurm},
            probes=list(self._service.by_path())[1:],
            root=replace(addresses, cluster="").page(""),
        )
        headers = HEADERS | ({"Refresh": str(refresh)} if refresh else {})
        return web.Response(text=page, content_type="text/html", headers=headers)


def _deadline() -> float:
    return time.monotonic() + PAGE_WAIT


def _range(request: web.Request) -> tuple[str | None, str | None]:
    since, until = (request.query.get(name, "").strip() or None for name in _RANGE)
    return since, until


def _shown(value: object) -> object:
    """Macros give `Markup`, whose parts have been through here already."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@functools.lru_cache(maxsize=4)
def _squares(grid: Grid, addresses: Addresses) -> Markup:
    """They are most of a large cluster's page, and change only with a new reading.

    The keyboard passes over many squares. The legend leads to the same nodes.
    """
    skip = ' tabindex="-1"' if len(grid.squares) > FEW_SQUARES else ""
    return Markup(
        "".join(
            f'<a class="{each.status}" href="{escape(addresses.of(each.link))}" '
            f'title="{escape(printable(each.text))}"{skip}></a>'
            for each in grid.squares
        )
    )


def _with_jobs(sentence: str, report: Report) -> Sequence[object]:
    """The sentence in pieces. `job 12` is a link, if the report has one to that job."""
    known = {each.name for each in report.links() if each.kind == "job"}
    parts = re.split(r"(?<=\b[Jj]ob )([0-9]+(?:[_+][0-9]+)?)", sentence)
    return cells.joined(
        cells.link(Link("job", each)) if place % 2 and each in known else each
        for place, each in enumerate(parts)
    ).pieces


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
    environment.globals.update(version=__version__, few_squares=FEW_SQUARES, Link=Link)
    environment.filters.update(anchor=anchor, squares=_squares, with_jobs=_with_jobs)
    environment.filters["width"] = lambda share: f"{min(max(share, 0), 1):.1%}"
    environment.filters["amount"] = lambda number: f"{number:,}"
    environment.tests["numeric_in"] = lambda column, table: table.is_numeric(column)
    return environment.get_template("page.html")
