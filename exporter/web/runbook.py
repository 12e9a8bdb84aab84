"""docs/alerts.md as a page, so that an alert's `runbook_url` works without a documentation site."""

import functools
import itertools
from importlib.resources import files

from aiohttp import web

from exporter.web.pages import HEADERS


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
