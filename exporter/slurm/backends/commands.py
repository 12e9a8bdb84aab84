"""Runs Slurm's commands in a controlled environment."""

import asyncio
import contextlib
import logging
import os
import pwd
import re
import shutil
import signal
import time
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypedDict, Unpack

from exporter.core.background import SerialThread
from exporter.core.errors import SourceError
from exporter.slurm.backends.token import read_token, token_user
from exporter.slurm.settings import SlurmSettings

log = logging.getLogger(__name__)

MAX_OUTPUT_BYTES = 1 << 30
_RELEASE_KEPT_SECONDS = 600  # Slurm can be upgraded while we run
_KEPT_STDERR_BYTES = 1 << 16

# What a site needs to reach Slurm. Others, such as SQUEUE_USERS, silently change the output.
_INHERITED = (
    *("PATH", "HOME", "LD_LIBRARY_PATH", "LD_PRELOAD"),
    *("NSS_WRAPPER_PASSWD", "NSS_WRAPPER_GROUP", "LOCALDOMAIN", "RES_OPTIONS"),
    *("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_SACK_SOCKET"),
)
# With TZ unset, the C library looks for the zone again at each time it prints.
FIXED = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC0", "LC_ALL": "C"}

# Starting a program holds up its parent. A shell, which we can kill, meets a hung mount instead.
_LAUNCH = 'command -v "$0" >/dev/null || exit 127; exec {} "$0" "$@"'
_UNPRIVILEGED_ID = 65534  # nobody

# With PrivateData=usage or users, slurmctld refuses an account that accounting does not have.
NOT_IN_ACCOUNTING = "slurm_load_assoc_mgr_info error: Invalid user id"

_FIXES = {
    NOT_IN_ACCOUNTING: "PrivateData hides this: add the account with sacctmgr, as an operator",
    "Unable to contact slurm controller": "is slurmctld up, and can this host reach it?",
    "Munge": "this host needs a running munged with the cluster's key, or --slurm.token-file",
    "Protocol authentication error": "check the munge key, the clock, and that no token expired",
    "configuration source": "name a slurm.conf with --slurm.conf, or set SLURM_CONF_SERVER",
    "Access/permission denied": "PrivateData hides this: make the account a Slurm operator",
    "Zero Bytes were transmitted": "are the commands too new or too old for slurmctld?",
}


class CommandOutput(NamedTuple):
    text: str
    stderr: str


class Options(TypedDict, total=False):
    environment: Mapping[str, str]
    max_bytes: int
    # Into a pipe, a command writes 4 kB at a time. That holds its last lines back until it ends,
    # and waking us so often slows a long listing by a tenth. "L" is line by line.
    buffer: Literal["L", "64K"]
    any_status: bool  # its output is the answer, whatever its exit status
    as_nobody: bool  # only root can


def own_account() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # containers run under any number
        return str(os.geteuid())


class Commands:
    """Starts each command in a session of its own, and ends it when its caller gives up."""

    def __init__(self, settings: SlurmSettings) -> None:
        self._token_file = settings.token_file
        self._environment = {key: os.environ[key] for key in _INHERITED if key in os.environ}
        self._environment |= FIXED
        if settings.conf:
            self._environment["SLURM_CONF"] = str(settings.conf)
        self._folder = settings.command_folder.absolute() if settings.command_folder else ""
        self._thread, self._account = SerialThread(), ""
        self._stdbuf = shutil.which("stdbuf", path=os.defpath)
        self._releases: dict[str, tuple[float, tuple[int, int]]] = {}  # with when each was asked
        self._wanted_clusters = "" if settings.conf else os.environ.get("SLURM_CLUSTERS", "")
        self._cluster, self._asking_cluster = "", asyncio.Lock()

    def has(self, program: str) -> bool:
        return shutil.which(os.path.join(self._folder, program)) is not None

    @property
    def uses_token(self) -> bool:
        return bool(self._token_file or "SLURM_JWT" in self._environment)

    async def account(self) -> str:
        """Whom Slurm takes us for."""
        if self.uses_token:
            return token_user(await self._token())
        # Once only: a directory service that hangs later must not cost the configuration.
        self._account = self._account or await self._thread.run(own_account)
        return self._account

    async def release(self, program: str) -> tuple[int, int]:
        """Such as (24, 11). What a command prints follows its own release, not the controller's."""
        known = self._releases.get(program)
        if not known or time.monotonic() > known[0] + _RELEASE_KEPT_SECONDS:
            text = await self.text(program, "--version", max_bytes=1 << 20)
            if not (found := re.search(r"\b([0-9]{2})\.([0-9]{2})\.[0-9]", text)):
                raise SourceError(f"{program} --version names no release of Slurm")
            known = self._releases[program] = time.monotonic(), (int(found[1]), int(found[2]))
        return known[1]

    async def text(self, *command: str, **options: Unpack[Options]) -> str:
        """The command's output. See `stream`."""
        return (await self.run(*command, **options)).text

    async def run(self, *command: str, **options: Unpack[Options]) -> CommandOutput:
        output = bytearray()
        stderr = await self.stream(output.extend, *command, **options)
        return CommandOutput(output.decode(errors="replace"), stderr)

    async def stream(
        self,
        consume: Callable[[bytes], None],
        program: str,
        *arguments: str,
        **options: Unpack[Options],
    ) -> str:
        """Hands over the output as it comes, and returns stderr.

        SourceError if the command fails or prints more than its limit. On any error, and
        when cancelled, the command and its children are killed and reaped.
        """
        if self._wanted_clusters:
            await self._refuse_other_cluster()
        return await self._stream(consume, program, *arguments, **options)

    async def _refuse_other_cluster(self) -> None:
        """squeue follows SLURM_CLUSTERS, but sacct and sstat do not, so it cannot be passed on."""
        wanted = self._wanted_clusters.lower().split(",")
        async with self._asking_cluster:
            if not self._cluster:
                output = bytearray()
                await self._stream(output.extend, "scontrol", "show", "config", max_bytes=1 << 20)
                found = re.search(r"(?m)^ClusterName *= *(\S+)", output.decode(errors="replace"))
                if not found:
                    raise SourceError("scontrol show config: it has no ClusterName")
                self._cluster = found[1].lower()
                if len(wanted) > 1 or wanted == ["all"]:
                    log.warning(
                        "SLURM_CLUSTERS names several clusters, but only %s is read. "
                        "Name the others under 'clusters' in the settings file.",
                        self._cluster,
                    )
        if self._cluster not in wanted and "all" not in wanted:
            raise SourceError(
                f"SLURM_CLUSTERS names {self._wanted_clusters}, but this host's slurm.conf is that "
                f"of {self._cluster}: give the cluster's own slurm.conf with --slurm.conf, or "
                "unset SLURM_CLUSTERS"
            )

    async def _stream(
        self,
        consume: Callable[[bytes], None],
        program: str,
        *arguments: str,
        **options: Unpack[Options],
    ) -> str:
        token = {"SLURM_JWT": await self._token()} if self.uses_token else {}
        buffer = options.get("buffer")
        launch = _LAUNCH.format(f"{self._stdbuf} -o{buffer}" if self._stdbuf and buffer else "")
        other_id = _UNPRIVILEGED_ID if options.get("as_nobody") else None
        transport, watcher = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Watcher(consume, options.get("max_bytes", MAX_OUTPUT_BYTES)),
            *("/bin/sh", "-c", launch),
            os.path.join(self._folder, program),
            *arguments,
            env={**self._environment, **token, **options.get("environment", {})},
            stdin=asyncio.subprocess.DEVNULL,
            start_new_session=True,
            user=other_id,
            group=other_id,
            extra_groups=[] if other_id else None,
        )
        try:
            await watcher.finished
        except ValueError as error:
            raise SourceError(f"{program}: {error}") from None
        finally:
            with contextlib.closing(transport):
                if not watcher.ended_by_itself:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(transport.get_pid(), signal.SIGKILL)
                    await asyncio.wait([watcher.exited], timeout=5)
        stderr = watcher.stderr.decode(errors="replace")
        if (status := transport.get_returncode()) and not options.get("any_status"):
            raise SourceError(explain_exit(program, status, stderr))
        return stderr

    async def _token(self) -> str:
        if self._token_file:
            return await self._thread.run(read_token, self._token_file)
        return self._environment["SLURM_JWT"]


class _Watcher(asyncio.SubprocessProtocol):
    def __init__(self, consume: Callable[[bytes], None], max_bytes: int) -> None:
        self.finished = asyncio.get_running_loop().create_future()
        self.exited = asyncio.get_running_loop().create_future()
        self.ended_by_itself = False
        self.stderr = bytearray()
        self._consume, self._max_bytes = consume, max_bytes
        self._size = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self.finished.done():
            return
        self._size += len(data)
        try:
            if self._size > self._max_bytes:
                raise ValueError(f"it printed more than the limit of {self._max_bytes >> 20} MiB")
            if fd == 1:
                self._consume(data)
            elif len(self.stderr) < _KEPT_STDERR_BYTES:
                self.stderr += data
        except Exception as error:
            self.finished.set_exception(error)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended_by_itself = True
        if not self.finished.done():
            self.finished.set_result(None)


def explain_exit(program: str, status: int, stderr: str) -> str:
    if status == 127 and not stderr:
        return f"{program} is not found: fix PATH, or give --slurm.command-folder"
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
    last_line = stderr.strip().rpartition("\n")[2][:300]
    fix = next((f" ({fix})" for sign, fix in _FIXES.items() if sign in stderr), "")
    return f"{program} {ending}{': ' if last_line else ''}{last_line}{fix}"
