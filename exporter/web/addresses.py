"""Where a link leads. All addresses are relative, so they work behind a path prefix."""

from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from exporter.reports.model import Link
from exporter.web.runbook import anchor

Parameters = tuple[tuple[str, str], ...]

# The parameter that takes a link's name. The other kinds have it in their path.
_BY_PARAMETER = {
    "user": ("jobs", "user"),
    "account": ("jobs", "account"),
    "partition": ("jobs", "partition"),
    "jobs": ("jobs", "name"),
    "nodes": ("nodes", "name"),
    "runs": ("runs", "user"),
}


@dataclass(frozen=True)
class Addresses:
    """For one page. `own` has the parameters that make its report, apart from the cluster.

    `closed` has the kinds of link whose pages would refuse this reader.
    """

    path: str  # as it was sent
    cluster: str
    own: Parameters = ()
    closed: Collection[str] = ()

    def page(self, path: str, parameters: Parameters = ()) -> str:
        root = "../" * (self.path.count("/") - 1) or "./"
        every = (*parameters, ("cluster", self.cluster)) if self.cluster else parameters
        query = "?" + urlencode(every, quote_via=quote, errors="replace") if every else ""
        return root + path + query

    def here(self, *more: tuple[str, str]) -> str:
        return self.page(self.path.lstrip("/"), (*self.own, *more))

    def of(self, link: Link | None) -> str:
        """Empty where it leads to nothing that this reader may open."""
        if link is None or link.kind in self.closed:
            return ""
        if link.kind == "list":
            choice = (("list", link.name), *link.options)
            is_of_status = link.listing is None
            return self.page("", choice) if is_of_status else self.here(*choice)
        if link.kind == "alert":
            return f"{self.page('runbook')}#{anchor(link.name)}"
        if link.kind in _BY_PARAMETER:
            path, parameter = _BY_PARAMETER[link.kind]
            return self.page(path, ((parameter, link.name), *link.options))
        return self.page(f"{link.kind}/{quote(link.name, safe=':', errors='replace')}")
