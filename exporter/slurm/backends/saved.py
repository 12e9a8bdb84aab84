"""Slurm's output in files: what users saved, and the demo's recordings."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from exporter.core.files import add_saved, read_text
from exporter.core.inputs import Input, Providers, derived, each_of
from exporter.core.source import Sources
from exporter.slurm.backends.base import Backend, Reader, make_reader
from exporter.slurm.cluster import Node
from exporter.slurm.inputs import LISTING, NODE_RECORDS, SETTINGS, Query
from exporter.slurm.model import Job, Queue
from exporter.slurm.parse import nodes, saved_jobs
from exporter.slurm.settings import SlurmSettings

T = TypeVar("T")

_JOB_FILES: Input[list[list[Job] | None]] = Input()
_NODE_FILES: Input[list[list[Node] | None]] = Input()


class SavedBackend(Backend):
    """It has no abilities. With a folder of `recordings`, it answers the queries that name one."""

    def __init__(self, recordings: Path | None) -> None:
        self._recordings = recordings

    def reader(self, query: Query[T]) -> Reader[T] | None:
        if not (self._recordings and query.recording):
            return None
        path, parse = self._recordings / query.recording, query.command.parse
        name = query.command.source_name
        return make_reader(name, lambda: asyncio.to_thread(read_text, path), parse)


def providers(settings: SlurmSettings, sources: Sources) -> Providers:
    """Of the jobs and the nodes in the files that the settings name."""
    found: Providers = {}
    if paths := dict.fromkeys(settings.jobs_file):
        found[_JOB_FILES] = each_of([add_saved(sources, p, saved_jobs.parse) for p in paths])
        found[LISTING] = derived(merge_jobs, _JOB_FILES, SETTINGS)
    if paths := dict.fromkeys(settings.nodes_file):
        found[_NODE_FILES] = each_of([add_saved(sources, p, nodes.parse_saved) for p in paths])
        found[NODE_RECORDS] = derived(merge_nodes, _NODE_FILES)
    return found


def merge_nodes(files: Sequence[list[Node] | None]) -> list[Node] | None:
    if all(each is None for each in files):
        return None
    return list({node.name: node for each in files for node in each or ()}.values())


def merge_jobs(files: Sequence[list[Job] | None], settings: SlurmSettings) -> Queue | None:
    if all(each is None for each in files):
        return None
    return saved_jobs.merge(
        job for jobs in files for job in jobs or () if settings.user in (None, job.user)
    )
