"""The manual's page on alerts, as HTML for the frame that all pages have."""

import functools
import itertools
import re
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it.token import Token

_ALERT = re.compile(r"(?:Slurm|WorkQueue|HpcExporter)[A-Z]\w+")


class Runbook(NamedTuple):
    """`chapters` has the alerts of each one."""

    chapters: dict[str, list[str]]
    body: Markup

    @property
    def alerts(self) -> list[str]:
        return [each for part in self.chapters.values() for each in part]


def anchor(heading: str) -> str:
    """As GitHub makes it, so that the page's own links work in both places."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


@functools.cache
def runbook() -> Runbook:
    from markdown_it import MarkdownIt  # most servers never show this page

    markdown = MarkdownIt(options_update={"html": False}).enable("table")
    text = (files("exporter") / "shipped/alerts.md").read_text(encoding="utf-8")
    tokens = markdown.parse(text)[3:]  # the frame has the title
    index: dict[str, list[str]] = {}
    columns: list[str] = []
    titles = itertools.cycle(columns)
    for before, token in itertools.pairwise(tokens):
        if before.type == "heading_open":
            before.attrSet("id", anchor(token.content))
            if before.tag == "h2":
                index[token.content] = []
            elif _ALERT.fullmatch(token.content):
                index[next(reversed(index))].append(token.content)
        elif before.type == "thead_open":
            columns = []
        elif before.type == "th_open":
            columns.append(token.content.replace("`", ""))
            titles = itertools.cycle(columns)
        elif before.type == "td_open":  # a phone shows each cell under its column's title
            before.attrSet("data-title", next(titles))
        _name_other_pages(token.children or [])
    return Runbook(index, Markup(markdown.renderer.render(tokens, markdown.options, {})))


def _name_other_pages(inline: "list[Token]") -> None:
    """The manual's other pages are not served, so a link to one becomes its name."""
    page = ""
    for token in inline:
        if token.type == "link_open" and not str(token.attrGet("href")).startswith(("#", "http")):
            page = str(token.attrGet("href")).partition("#")[0].rpartition("/")[2]
            token.type, token.content = "text", ""
        elif token.type == "link_close" and page:
            token.type, token.content, page = "text", f" ({page} in the manual)", ""
