"""Slurm by its own commands."""

import asyncio
import contextlib
import os
import pwd
import re
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from msgspec import structs

from exporter.core.background import BackgroundTasks, SerialThread
from exporter.core.errors import SourceError
from exporter.core.metrics import label_text
from exporter.core.source import Reading
from exporter.core.span import Span
from exporter.slurm.accounting import Accounted, RunQuery
from exporter.slurm.backends import one_job
from exporter.slurm.backends.base import Ability, Backend, Reader, Role, make_reader
from exporter.slurm.backends.commands import MAX_OUTPUT_BYTES, NOT_IN_ACCOUNTING, Commands
from exporter.slurm.config import SlurmConfig
from exporter.slurm.inputs import Query
from exporter.slurm.job_texts import JobTexts
from exporter.slurm.model import Allocation, Job, Queue
from exporter.slurm.parse import controller, events, sacct, squeue, values
from exporter.slurm.parse.sstat import StepUsage

# Users' names, by this host's account database.
#
# squeue could print them, but would look each up again at every call. From 24.05 to 25.11 it also
# tells users apart by only 16 bits of their ids, and so gives one user's jobs another's name.


RECHECK_SECONDS = 300
NAME_TIMEOUT = 1.0  # for each name
LONGEST_WAIT = 20.0  # for all of them


class UserNames:
    """`known` has a name, else the number, for each id. A change of name makes it a new object."""

    def __init__(self) -> None:
        self.known: dict[str, str] = {}
        self._lookups, self._rechecks = SerialThread(), SerialThread()
        self._late, self._rechecking = BackgroundTasks(), BackgroundTasks()
        self._checked = time.monotonic()

    async def look_up(self, ids: Collection[str]) -> dict[str, str]:
        """Names for ids that are not known yet. Now and then, rechecks the others, unawaited.

        If the directory does not answer, the ids keep their numbers until it does.
        """
        if not self._rechecking and time.monotonic() >= self._checked + RECHECK_SECONDS:
            self._rechecking.start(self._recheck())
        found: dict[str, str] = {}
        if ids:
            is_hanging, give_up = bool(self._late), time.monotonic() + LONGEST_WAIT
            lookup, answered = self._late.start(self._find(self._lookups, ids, found)), -1
            while not (is_hanging or lookup.done()) and len(found) > answered:
                answered = len(found)
                await asyncio.wait([lookup], timeout=min(NAME_TIMEOUT, give_up - time.monotonic()))
        names = {uid: found.get(uid) or str(_number(uid)) for uid in ids}
        self.known |= names
        return names

    async def _recheck(self) -> None:
        await self._find(self._rechecks, list(self.known), {})
        self._checked = time.monotonic()

    async def _find(self, thread: SerialThread, ids: Iterable[str], found: dict[str, str]) -> None:
        """A name that is no longer found stays: an outage of the directory renames nobody."""
        await thread.run(_ask_directory, ids, found)
        if any(name and self.known.get(uid, name) != name for uid, name in found.items()):
            self.known = self.known | {uid: name for uid, name in found.items() if name}


def _ask_directory(ids: Iterable[str], found: dict[str, str]) -> None:
    for uid in ids:
        name = ""
        with contextlib.suppress(KeyError):
            name = label_text(pwd.getpwuid(_number(uid)).pw_name)
        found[uid] = name


def _number(uid: str) -> int:
    return int(uid) % (1 << 32)  # squeue prints the largest ids as negative


# Without --local, a federation with `fed_display` adds the jobs of its other clusters.
_SACCT = ("sacct", "--local", "--duplicates", "--noheader", "--parsable2", "--noconvert")


async def records(
    commands: Commands, users: UserNames, query: RunQuery
) -> Reading[list[Accounted]]:
    separator = values.new_separator()
    release = await commands.release("sacct")
    columns = sacct.columns_of(release, query.with_request)
    parser = sacct.RecordParser(
        separator, columns, query.max_rows, cuts_exit_codes=release < sacct.WHOLE_EXIT_CODES_SINCE
    )

    def feed(chunk: bytes) -> None:
        query.on_answer()  # sacct prints nothing until it has slurmdbd's whole answer
        parser.feed(chunk)

    await commands.stream(
        feed,
        *_SACCT,
        f"--user={query.user}" if query.user else "--allusers",
        *(f"--delimiter={separator}", f"--format={columns}"),
        *(f"--starttime={utc(query.begin)}", f"--endtime={utc(query.end)}"),
        *([f"--state={','.join(query.states).upper()}"] if query.states else []),
        *([f"--jobs={','.join(query.jobs)}"] if query.jobs else []),
        *([f"--accounts={','.join(query.accounts)}"] if query.accounts else []),
        *([f"--partition={','.join(query.partitions)}"] if query.partitions else []),
        *([f"--name={','.join(query.names)}"] if query.names else []),
        *([] if query.with_steps else ["--allocations"]),
    )
    try:
        reading = parser.finish()
    except ValueError as error:
        raise SourceError(f"sacct: {error}") from None
    if reading.skipped and not reading.value:
        raise SourceError(f"sacct: none of its {reading.skipped} rows could be read")
    return replace(reading, value=await _named(reading.value, users))


async def _named(found: list[Accounted], users: UserNames) -> list[Accounted]:
    """With the names that the listing has, which slurmdbd may spell otherwise."""
    ids = {uid for each in found for uid in (each.job.user, each.cancelled_by) if uid}
    names = await users.look_up(ids - users.known.keys()) | users.known | {"": ""}
    for each in found:
        each.job.user = names[each.job.user]
    return [
        structs.replace(each, cancelled_by=names[each.cancelled_by]) if each.cancelled_by else each
        for each in found
    ]


def utc(epoch: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(epoch))


T = TypeVar("T")

# By default squeue sorts by three keys, one of which is the ever-changing priority.
SQUEUE = ("squeue", "--all", "--noheader", "--states=all", "--sort=i", "--local")
SMALL_OUTPUT_BYTES = 16 << 20
_ACCOUNTED_JOB = re.compile(r"^([0-9]+(?:[_+][0-9]+)?)\|([0-9]+)\|(.+)$", re.MULTILINE)
PING_SECONDS = 3
LONGEST_PING_SECONDS = 60  # one scontrol at a time may wait to see which controller hangs


class CommandBackend(Backend):
    jobs_source_name = "squeue"
    config_source_name = "scontrol-config"
    allocations_source_name = "scontrol-job"
    ping_source_name = "scontrol-ping"
    accounting_source_name = "sacct"
    slow_at_once = 2  # jobs, configuration, nodes, partitions and sdiag take 8 of 10 requests

    def __init__(self, commands: Commands, sstat_socket: Path | None = None) -> None:
        abilities = {Ability.LIVE, Ability.JOB_DETAILS}
        if commands.has("sacctmgr"):
            abilities |= {Ability.ACCOUNTING_PRIVACY, Ability.NODE_EVENTS}
        if sstat_socket:
            abilities |= {Ability.USAGE, Ability.USAGE_BY_HELPER}
        elif not commands.uses_token:  # compute nodes do not accept tokens
            abilities.add(Ability.USAGE)
        self.abilities = frozenset(abilities)
        self.can_act_as_nobody = os.geteuid() == 0 and not commands.uses_token
        self._commands, self._sstat_socket = commands, sstat_socket
        self._separator = values.new_separator()
        self._users, self._finishing = UserNames(), BackgroundTasks()
        self._pinging: tuple[asyncio.Task[str], bytearray] | None = None  # and its output
        self._last: squeue.ListingParser | None = None

    def reader(self, query: Query[T]) -> Reader[T] | None:
        name, arguments, parse, max_bytes = query.command
        if not self._commands.has(arguments[0]):
            return None
        limit = max_bytes or MAX_OUTPUT_BYTES
        return make_reader(name, lambda: self._commands.text(*arguments, max_bytes=limit), parse)

    async def jobs_by_id(self, job_id: int) -> Reading[Queue]:
        listing = squeue.ListingParser(squeue.Detail.JOBS, self._separator, self._users.known)
        try:
            return await self._list(listing, None, f"--jobs={job_id}")
        except SourceError as error:
            if "Invalid job id" not in str(error):
                raise
        return Reading(Queue([], time.time()))

    async def jobs(self, detail: squeue.Detail, user: str | None) -> Reading[Queue]:
        listing = squeue.ListingParser(detail, self._separator, self._users.known, self._last)
        reading = await self._list(listing, user)
        self._last = listing
        return reading

    async def _list(
        self, listing: squeue.ListingParser, user: str | None, *filters: str
    ) -> Reading[Queue]:
        stderr = await self._commands.stream(
            listing.feed,
            *SQUEUE,
            *filters,
            *([f"--user={user}"] if user else []),
            # Not an argument, which any user on this host could read the separator from.
            environment={"SQUEUE_FORMAT2": listing.fields},
            buffer="64K",
        )
        listed = time.time()
        if "Invalid user" in stderr:  # squeue then lists nothing, and exits 0
            raise SourceError(f"squeue does not know the user {user!r} (--slurm.user)")
        try:
            jobs = listing.finish()
        except ValueError as error:
            raise SourceError(f"squeue: {error}") from None
        if listing.skipped and not jobs:
            raise SourceError(f"squeue: none of its {listing.skipped} rows could be read")
        names = await self._users.look_up({job.user for job in listing.unnamed})
        for job in listing.unnamed:
            job.user = names[job.user]
        return Reading(listing.queue(listed), listing.skipped)

    async def config(self) -> SlurmConfig:
        """After the settings, scontrol pings each controller. One that hangs is not waited for.

        scontrol is left to finish, because slurmctld logs an error for a ping that was cut off.
        """
        output, settings_came = bytearray(), asyncio.get_running_loop().create_future()

        def keep(chunk: bytes) -> None:
            output.extend(chunk)
            if not settings_came.done() and controller.has_all_settings(output):
                settings_came.set_result(None)
                timeout = PING_SECONDS
                if not self._pinging or self._pinging[0].done():
                    self._pinging, timeout = (command, output), LONGEST_PING_SECONDS
                asyncio.get_running_loop().call_later(timeout, command.cancel)

        account, show = await self._commands.account(), ("scontrol", "show", "config")
        command = self._finishing.start(
            self._commands.stream(keep, *show, max_bytes=1 << 20, buffer="L")
        )
        command.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([command, settings_came], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            command.cancel()
            await asyncio.wait([command])
            raise
        if not settings_came.done():
            self._pinging = None
            command.result()
        try:
            return controller.parse_config(output.decode(errors="replace"), account)
        except ValueError as error:
            raise SourceError(f"scontrol show config: {error}") from None

    async def pings(self) -> Reading[controller.Pings]:
        if self._pinging:
            command, output = self._pinging
            await asyncio.wait([command])
            if self._pinging and self._pinging[0] is command:
                self._pinging = None
            return controller.parse_pings(output.decode(errors="replace"))
        return controller.parse_pings(
            await self._commands.text("scontrol", "ping", any_status=True)
        )

    async def is_operator(self, account: str) -> bool:
        question = ("show", "assoc_mgr", "flags=users", f"users={account}")
        try:
            users = await self._text("scontrol", *question)
        except SourceError as error:
            if NOT_IN_ACCOUNTING not in str(error):
                raise
            return False
        return controller.shows_operator(users, account)

    async def client_version(self) -> str | None:
        return next(reversed((await self._text("squeue", "--version")).split()), None)

    async def records(self, query: RunQuery) -> Reading[list[Accounted]]:
        return await records(self._commands, self._users, query)

    async def listed_texts(self, job_id: int) -> dict[int, JobTexts]:
        return await one_job.listed_texts(self._commands, job_id)

    async def accounted_texts(self, job_ids: Sequence[str]) -> dict[int, JobTexts]:
        return await one_job.accounted_texts(self._commands, job_ids)

    async def accounting_is_public(self) -> bool | None:
        settings = await self._text("sacctmgr", "show", "config")
        if "SlurmDBD configuration:" not in settings:  # it then prints its own, and exits 0
            raise SourceError("sacctmgr show config: slurmdbd does not answer")
        return controller.accounting_is_public(settings)

    async def accounting_role(self) -> Role:
        user = ("show", "user", f"name={await self._commands.account()}", "withcoord")
        row = await self._text("sacctmgr", "-nP", *user, "format=AdminLevel,Coordinators")
        level, _, coordinates = row.strip().partition("|")
        if level in ("Operator", "Administrator"):
            return "operator"
        return "coordinator" if coordinates else "ordinary"

    async def accounted_jobs_of_others(
        self, job_ids: Sequence[str] = (), *, seconds: int = 0, as_nobody: bool = False
    ) -> list[str]:
        since = f"--starttime={utc(int(time.time()) - seconds)}"
        which = f"--jobs={','.join(job_ids)}" if job_ids else since
        options = ("--allusers", "--local", "--allocations", "--noheader", "--parsable2")
        rows = await self._commands.text(
            *("sacct", *options, "--format=JobID,UID,User", which),
            max_bytes=SMALL_OUTPUT_BYTES,
            as_nobody=as_nobody,
        )
        # slurmdbd keeps names in lower case. An account that has no name on this host is a number.
        own = "nobody" if self.can_act_as_nobody else (await self._commands.account()).lower()
        found = _ACCOUNTED_JOB.findall(rows)
        return [job_id for job_id, uid, user in found if own not in (uid, user.lower())]

    async def events(self, cluster: str, span: Span, *, as_nobody: bool = False) -> events.Events:
        output = await self._commands.text(
            *("sacctmgr", "-nP", "show", "event", f"Clusters={cluster}"),
            *(f"Start={utc(span.begin)}", f"End={utc(span.end)}", f"format={events.FORMAT}"),
            as_nobody=as_nobody,
        )
        return await asyncio.to_thread(events.parse, output)

    async def steps(self, job: Job) -> list[StepUsage]:
        return await one_job.steps(job, self._commands, self._sstat_socket)

    async def allocations(self, jobs: Sequence[Job]) -> dict[int, tuple[Allocation, ...]]:
        return await one_job.allocations(self._commands, jobs)

    async def details(self, job: Job) -> Reading[Job]:
        return await one_job.details(self._commands, job)

    async def close(self) -> None:
        await self._finishing.close()

    async def _text(self, *command: str) -> str:
        return await self._commands.text(*command, max_bytes=SMALL_OUTPUT_BYTES)
