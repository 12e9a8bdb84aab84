"""The page at `/`: each source's state and last error. Drawing it reads nothing."""

import time
from html import escape
from urllib.parse import urlencode

from exporter import __version__
from exporter.core.source import Monitored
from exporter.core.target import Target
from exporter.service import Service

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hpc-exporter</title>
<style>
body {{ font: 16px system-ui, sans-serif; margin: 2rem; color-scheme: light dark }}
table {{ border-collapse: collapse }}
th, td {{ text-align: left; padding: .3rem 1.5rem .3rem 0; border-bottom: 1px solid #8884 }}
.up {{ color: #1a7f37 }} .down {{ color: #cf222e; font-weight: bold }}
</style>
<h1>hpc-exporter {version}</h1>
<p>Sources are read when a scrape asks for them. Also:
<a href="sd">sd</a>, <a href="-/healthy">-/healthy</a>, <code>probe?job=ID</code>.</p>
{targets}
</html>
"""
_TARGET = """<h2><a href="{link}">{link}</a></h2>
<table><tr><th>Source<th>State<th>Last good reading<th>Took<th>Errors<th>Last error</tr>
{rows}</table>"""


def render(service: Service) -> str:
    targets = {"metrics": service.metrics}
    for kind, named in (("cluster", service.clusters), ("manager", service.managers)):
        targets |= {f"probe?{urlencode({kind: name})}": each for name, each in named.items()}
    return _PAGE.format(version=__version__, targets="\n".join(map(_target, targets.items())))


def _target(entry: tuple[str, Target]) -> str:
    link, target = entry
    rows = "\n".join(map(_row, target.sources.by_name.values()))
    return _TARGET.format(link=escape(link), rows=rows)


def _row(source: Monitored) -> str:
    waiting = "being read" if source.busy else "not read yet"
    state = "down" if source.error else "up" if source.last_success_time else waiting
    partial = " (partial view)" if source.is_partial else ""
    last = source.last_success_time
    cells = [
        escape(source.name),
        f'<span class="{state}">{state}</span>{partial}',
        "" if last is None else f"{time.time() - last:.0f} s ago",
        "" if source.duration is None else f"{source.duration:.2f} s",
        str(source.errors),
        escape(source.last_error or ""),
    ]
    return "<tr>" + "".join(f"<td>{cell}" for cell in cells)
