"""Asks sacct for accounting's records."""

import time
from dataclasses import replace

from msgspec import structs

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.backends.commands import Commands
from exporter.slurm.backends.user_names import UserNames
from exporter.slurm.history.archive import RunQuery
from exporter.slurm.history.runs import Accounted
from exporter.slurm.parse import sacct, values

# Without --local, a federation with `fed_display` adds the jobs of its other clusters.
_SACCT = ("sacct", "--local", "--duplicates", "--noheader", "--parsable2", "--noconvert")


async def records(
    commands: Commands, users: UserNames, query: RunQuery
) -> Reading[list[Accounted]]:
    separator = values.new_separator()
    release = await commands.release("sacct")
    columns = sacct.columns_of(release)
    parser = sacct.RecordParser(
        separator, columns, query.max_rows, cuts_exit_codes=release < sacct.WHOLE_EXIT_CODES_SINCE
    )
    await commands.stream(
        parser.feed,
        *_SACCT,
        f"--user={query.user}" if query.user else "--allusers",
        *(f"--delimiter={separator}", f"--format={columns}"),
        *(f"--starttime={utc(query.begin)}", f"--endtime={utc(query.end)}"),
        *([f"--state={','.join(query.states).upper()}"] if query.states else []),
        *([f"--jobs={','.join(query.jobs)}"] if query.jobs else []),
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
