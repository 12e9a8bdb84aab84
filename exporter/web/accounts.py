"""Which accounts of this host get answers from an exporter that has no password."""

import asyncio
import contextlib
import logging
import pwd
import time

from exporter.core.background import Lane
from exporter.settings.schema import Settings
from exporter.web.clients import Client, own_uid

log = logging.getLogger(__name__)

EVERYONE = "*"
LOOK_UP_SECONDS = 2.0  # the name service may hang
REFUSAL_KEPT_SECONDS = 5.0
MOST_LOGGED = 100

KERNEL_IS_SILENT = "the kernel does not say which account is behind a connection"
KERNEL_FIX = (
    "require a password with --web.config.file, or let the exporter use netlink "
    "(in a systemd unit, add AF_NETLINK to RestrictAddressFamilies)"
)


def allowed_names(settings: Settings) -> tuple[str, ...]:
    """The demo is open to everyone, unless something real is read beside it."""
    workqueue = settings.workqueue
    real = settings.clusters, workqueue.log, workqueue.file, workqueue.catalog, workqueue.managers()
    return (EVERYONE,) if settings.demo and not any(real) else settings.web.allow_user


def uid_of(name: str) -> int | None:
    """Of a name, or of a number: a container often has no names."""
    try:
        return int(name) if name.isdecimal() else pwd.getpwnam(name).pw_uid
    except (KeyError, ValueError):
        return None


class Accounts:
    """Admits our own account, root, those in `names`, and every other host.

    Names are looked up when an account is about to be refused, so one that is created after the
    start needs no restart, and an outage of the name service locks out nobody who was admitted.
    """

    def __init__(self, names: tuple[str, ...]) -> None:
        self.admits_everyone = EVERYONE in names
        self._names, self._own_uid = names, own_uid()
        self._uids: dict[str, int] = {}
        self._lane = Lane()
        self._look_ups: dict[int, tuple[float, asyncio.Task[str]]] = {}
        self._logged: set[int] = set()

    async def refusal(self, client: Client) -> str | None:
        """Why the client gets no answer, and how to allow it. None if it is admitted."""
        if self.admits_everyone or not client.is_local or self._admits(client.uid):
            return None
        if client.uid is None:
            return f"This request is refused, because {KERNEL_IS_SILENT}: {KERNEL_FIX}."
        name = await self._look_up(client.uid)
        if self._admits(client.uid):
            return None
        sentence = (
            f"The account {name} may not read this exporter. To allow it, start the exporter with "
            f"--web.allow-user={name} (once for each account, also for prometheus), or require a "
            "password with --web.config.file."
        )
        if client.uid not in self._logged and len(self._logged) < MOST_LOGGED:
            self._logged.add(client.uid)
            log.warning("%s", sentence)
        return sentence

    def _admits(self, uid: int | None) -> bool:
        return uid in (0, self._own_uid, *self._uids.values())

    async def _look_up(self, uid: int) -> str:
        """An account's requests share one look-up, so a flood does not reach the name service."""
        now = time.monotonic()
        self._look_ups = {key: kept for key, kept in self._look_ups.items() if kept[0] > now}
        if uid not in self._look_ups:
            self._look_ups[uid] = now + REFUSAL_KEPT_SECONDS, asyncio.create_task(self._name(uid))
        return await asyncio.shield(self._look_ups[uid][1])

    async def _name(self, uid: int) -> str:
        """The account's name, or its number. It also brings the allowed uids up to date."""
        with contextlib.suppress(TimeoutError, KeyError):
            async with asyncio.timeout(LOOK_UP_SECONDS):
                for name in self._names:
                    if (found := await self._lane.run(uid_of, name)) is not None:
                        self._uids[name] = found
                return (await self._lane.run(pwd.getpwuid, uid)).pw_name
        return str(uid)
