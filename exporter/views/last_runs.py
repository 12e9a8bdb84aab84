"""What accounting knows of the listed jobs that ended without success."""

import heapq
import time
from collections.abc import Mapping

from exporter.core.inputs import REFRESH, SERVING, Maybe
from exporter.core.scrape import Input, Scrape
from exporter.core.source import Policy, Reading, Source, Sources
from exporter.slurm import story_inputs
from exporter.slurm.history.archive import EVER, NotOfferedError, RunQuery, selector
from exporter.slurm.history.runs import Accounted, join_resized
from exporter.slurm.job_inputs import DETAILED_QUEUE

MAX_JOBS = 200
MAX_ROWS = 20_000


class LastRuns(Input[Mapping[int, Accounted]]):
    """A server has them in its ledger. A command has no ledger, and asks once for the newest.

    Only accounting tells who cancelled a job, or that a killed job was over its memory.
    """

    def __init__(self) -> None:
        super().__init__(
            DETAILED_QUEUE, REFRESH, Maybe(story_inputs.LAST_RUNS), Maybe(story_inputs.ARCHIVE)
        )

    async def resolve(self, scrape: Scrape) -> Mapping[int, Accounted] | None:
        if scrape.wiring.has(SERVING):
            return await scrape.get(story_inputs.LAST_RUNS)
        queue, refresh = await scrape.get(DETAILED_QUEUE), await scrape.get(REFRESH)
        unclear = [j for j in queue.jobs if j.state in ("failed", "cancelled")] if queue else []
        if not (unclear and refresh and (archive := await scrape.get(story_inputs.ARCHIVE))):
            return None
        newest = heapq.nlargest(MAX_JOBS, unclear, key=lambda job: job.end_time or 0)
        ids = tuple(map(selector, newest))
        query = RunQuery(EVER, int(time.time()) + 1, jobs=ids, with_steps=True, max_rows=MAX_ROWS)

        async def read() -> Reading[dict[int, Accounted]]:
            try:
                runs = join_resized((await archive.records(query)).value)
            except NotOfferedError:
                runs = []
            runs.sort(key=lambda run: run.job.submit_time or 0)
            return Reading({run.job.id: run for run in runs})

        sources = Sources(refresh, once=True)
        return await scrape.read(Source("accounting", read, sources, Policy()))
