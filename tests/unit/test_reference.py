import re

import pytest

from exporter.service import NAMES
from tests.lab import sandbox
from tools import reference

PAGES = [*sandbox.REPOSITORY.glob("*.md"), *sandbox.REPOSITORY.glob("docs/**/*.md")]


def test_the_generated_pages_are_current():
    for path, text in reference.pages().items():
        assert path.read_text() == text, "run: make generate"


def test_names_keep_to_the_conventions():
    for metric in reference.declared():
        assert re.fullmatch(r"(slurm|workqueue|hpc_exporter|process)(_[a-z0-9]+)+", metric.name)
        assert metric.collector in ("always", *NAMES)
        assert len(set(metric.labels)) == len(metric.labels)
        assert not {"job", "instance", "cluster", "owner", "username"} & set(metric.labels)


def test_no_name_is_another_exporters(shared):
    lines = (shared / "notes/taken-metric-names.txt").read_text().splitlines()
    taken = {line.split()[0] for line in lines if line.startswith("slurm")}
    assert len(taken) > 300
    # docs/operator/migrating.md tells of this one.
    assert taken & {metric.name for metric in reference.declared()} == {"slurm_node_status"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
