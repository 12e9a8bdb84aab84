"""The queue and the configuration, by squeue and scontrol."""

from msgspec.structs import replace

from exporter.core.errors import SourceError
from exporter.core.source import Reading
from exporter.slurm.backends.commands import Commands
from exporter.slurm.backends.user_names import UserNames
from exporter.slurm.config import SlurmConfig
from exporter.slurm.model import Job
from exporter.slurm.parse import site, squeue, values

# squeue accepts the sort key "c" and sorts nothing, which saves it a tenth of its time.
SQUEUE = ("squeue", "--all", "--noheader", "--states=all", "--sort=c", "--local")
# squeue unpacks the whole queue into fresh memory: huge pages spare it most page faults.
HEAP = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=16777216"}


class CommandBackend:
    jobs_source_name = "squeue"
    site_source_name = "scontrol-config"

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._separator = values.new_separator()
        self._users = UserNames()
        self._last: squeue.ListingParser | None = None

    async def jobs(self, detail: squeue.Detail, user: str | None) -> Reading[list[Job]]:
        listing = squeue.ListingParser(detail, self._separator, self._users.known, self._last)
        stderr = await self._commands.stream(
            listing.feed,
            *SQUEUE,
            *([f"--user={user}"] if user else []),
            # Not an argument, which any user on this host could read the separator from.
            environment={"SQUEUE_FORMAT2": squeue.field_list(detail, self._separator), **HEAP},
        )
        if "Invalid user" in stderr:  # squeue then lists nothing, and exits 0
            raise SourceError(f"squeue knows no user {user!r} (--slurm.user)")
        try:
            jobs = listing.finish()
        except ValueError as error:
            raise SourceError(f"squeue: {error}") from None
        if listing.skipped and not jobs:
            raise SourceError(f"squeue: none of its {listing.skipped} rows could be read")
        names = await self._users.look_up({job.user for job in listing.unnamed})
        for job in listing.unnamed:
            job.user = names[job.user]
        self._last = listing
        return Reading(jobs, listing.skipped)

    async def site(self) -> Reading[SlurmConfig]:
        account = await self._commands.account()
        try:
            found = site.parse(await self._commands.text("scontrol", "show", "config"), account)
        except ValueError as error:
            raise SourceError(f"scontrol show config: {error}") from None
        if found.private_data and found.has_accounting and not found.is_operator:
            query = ["show", "assoc_mgr", "flags=users", f"users={account}"]
            users = await self._commands.text("scontrol", *query)
            found = replace(found, is_operator=site.shows_operator(users, account))
        return Reading(found)
