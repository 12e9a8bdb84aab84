"""No healthy run is ever a problem, and every broken one is, within two minutes.

`TRIAL_SEEDS=1000-1099` runs other seeds, and `TRIAL_LOGS=FOLDER` keeps the logs and the reports of
the runs that disagree. Reports are made in this process, because a start costs more than a report.
"""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import time
from collections import Counter
from pathlib import Path

from exporter.reports import as_json, gather
from exporter.service import Service
from exporter.settings import loading
from tests.lab import programs
from tests.lab.trials import Trial

SEEDS = "1-20"
ASK_SECONDS = 4
NOTICE_SECONDS = 120
LONGEST_RUN_SECONDS = 300
LAST_LOOKS = 4  # after the end, or after the fault was found: a watch reads its logs every 10 s
AT_ONCE = 100


class Observer(contextlib.AsyncExitStack):
    """Asks as `status` does, with no memory, or as `status --watch` does."""

    def __init__(self, flags, *, is_watching):
        super().__init__()
        self.is_watching = is_watching
        self._settings = loading.load(None, {}, flags)
        self._watched = self._service() if is_watching else None
        if self._watched:
            self.push_async_exit(self._watched)

    def _service(self):
        return Service(self._settings, authenticated=True, once=True, watched=True)

    async def look(self):
        async with contextlib.nullcontext(self._watched) if self._watched else self._service() as s:
            return json.loads(as_json.render(await gather.status(s, "", time.monotonic() + 30)))


def problems_in(report, *, may_be_down):
    found = [each for each in report["findings"] if each["severity"] != "info"]
    return [each for each in found if not (may_be_down and each["cause"] == "source_down")]


async def follow(trial, observer, history):
    """Gives the seconds until the fault was found, or raises AssertionError."""
    began, found_after, looks_left = time.monotonic(), None, LAST_LOOKS
    has_answered = had_ended = False
    while looks_left:
        if not had_ended and trial.process and not trial.process.running:
            had_ended, looks_left = True, LAST_LOOKS
        asked = time.monotonic()
        report = await observer.look()
        history.append({"after": asked - began, "received": trial.received, "report": report})
        # Nothing listens on a manager's port before it starts and after it ends. A command that
        # never got an answer can say only that, which is the news only if the run was cut short.
        is_cut_short = trial.fault in ("killed", "gives up") and trial.sources.isdisjoint({"log"})
        may_be_down = not (has_answered or (is_cut_short and had_ended))
        problems = problems_in(report, may_be_down=may_be_down)
        if is_cut_short and had_ended:  # queries cannot tell whether it got through in between
            problems += [each for each in report["findings"] if each["cause"] == "outcome_unknown"]
        is_up = all(each["cause"] != "source_down" for each in report["findings"])
        has_answered |= observer.is_watching and is_up
        due_from = max(trial.broken_since or 0, trial.begun_at or asked)
        if not trial.broken_since:
            assert not problems, f"a problem too early: {problems[0]}"
        elif problems:
            found_after = found_after or max(asked - due_from, 0.1)
        else:
            assert not found_after, "the problem was taken back"
            assert asked < due_from + NOTICE_SECONDS, report["verdict"]
        for row in report.get("runs", ()):
            done = row["done"] or {"count": 0, "of": 0}
            assert done["count"] <= done["of"], done
        assert asked < began + LONGEST_RUN_SECONDS, "the run does not end"
        looks_left -= bool(found_after or (had_ended and not trial.fault))
        await asyncio.sleep(ASK_SECONDS)
    if not trial.fault:
        assert trial.received == {"success": trial.total}, "the application was not healthy"
    if had_ended and "log" in trial.sources and trial.fault not in ("killed", "aborted"):
        check_counts(trial, report)
    return found_after


def check_counts(trial, report):
    assert len(report["runs"]) == 1, report["runs"]
    row, received = report["runs"][0], trial.received
    if trial.kind == "makeflow":  # it tells only by the files that it makes
        received["failure"] = trial.total - received["success"]
    counts = row["done"]["count"], row["failed"] or 0, row["done"]["of"]
    assert counts == (received["success"], received["failure"], trial.total), (counts, received)


async def run_trial(seed, places, starting):
    async with places:
        with Trial(seed) as trial:
            async with starting:  # starts cost far more than what follows
                flags = await asyncio.to_thread(trial.prepare)
                await asyncio.sleep(2 if trial.kind == "parsl" else 0.3)
            history, is_watching = [], seed % 2 == 0
            async with Observer(flags, is_watching=is_watching) as observer:
                playing = asyncio.create_task(trial.play())
                try:
                    return trial, await follow(trial, observer, history), None
                except AssertionError as error:
                    keep(trial, history)
                    how = "watched" if is_watching else "asked anew"
                    return trial, None, f"{trial}, {how}: {str(error).splitlines()[0]}"
                finally:
                    playing.cancel()
                    with contextlib.suppress(asyncio.CancelledError):
                        await playing


def keep(trial, history):
    if folder := os.environ.get("TRIAL_LOGS"):
        kept = Path(folder, str(trial.seed))
        with contextlib.suppress(shutil.Error):  # Parsl leaves sockets there
            shutil.copytree(trial.folder, kept, symlinks=True, dirs_exist_ok=True)
        (kept / "reports.json").write_text(json.dumps(history, indent=1))
        (kept / "output").write_text(trial.process.log)


def seeds():
    for part in os.environ.get("TRIAL_SEEDS", SEEDS).split(","):
        first, _, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


def test_each_verdict_agrees_with_what_the_application_received(caplog):
    async def run_all():
        places, starting = asyncio.Semaphore(AT_ONCE), asyncio.Lock()
        return await asyncio.gather(*(run_trial(seed, places, starting) for seed in seeds()))

    caplog.set_level(logging.ERROR, "exporter")
    programs.parsl()
    outcomes = asyncio.run(run_all())
    kinds = Counter((trial.kind, trial.fault or "healthy") for trial, _, _ in outcomes)
    slowest = max(seconds or 0 for _, seconds, _ in outcomes)
    print(f"\n{sorted(kinds.items())}\nThe slowest fault was found after {slowest:.0f} s.")
    disagreements = [text for _, _, text in outcomes if text]
    assert not disagreements, "\n".join([f"{len(disagreements)} disagree:", *disagreements])
