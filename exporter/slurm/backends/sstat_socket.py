"""Asks the helper that runs sstat as SlurmUser (exporter/sstat_helper.py)."""

import asyncio
import contextlib
import socket
from pathlib import Path

import msgspec

from exporter.core.errors import SourceError
from exporter.slurm.backends.commands import Output, explain_exit

_MAX_REPLY_BYTES = 64 << 20


class _Reply(msgspec.Struct, forbid_unknown_fields=True):
    error: str = ""
    status: int = 0
    stdout: str = ""
    stderr: str = ""


async def sstat(path: Path, *ids: str) -> Output:
    """sstat's output for one job id, or for step ids. SourceError unless all are answered."""
    replies = [await _ask(path, each) for each in ids]
    return Output("".join(r.stdout for r in replies), "".join(r.stderr for r in replies))


async def _ask(path: Path, job_or_step: str) -> _Reply:
    try:
        reply = msgspec.json.decode(await _exchange(path, job_or_step), type=_Reply)
    except PermissionError:
        raise SourceError("this account may not use the sstat helper's socket") from None
    except OSError as error:
        raise SourceError(f"the sstat helper does not answer: {error.strerror or error}") from None
    except ValueError:
        raise SourceError("the sstat helper's socket gave no readable reply") from None
    if reply.error:
        raise SourceError(f"the sstat helper refused: {reply.error}")
    if reply.status:
        raise SourceError(f"in the helper, {explain_exit('sstat', reply.status, reply.stderr)}")
    return reply


async def _exchange(path: Path, job_or_step: str) -> bytes:
    # A plain socket, not a stream: a refusal comes before the request is read, and a stream would
    # lose it to the failed write.
    loop, reply = asyncio.get_running_loop(), bytearray()
    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        await loop.sock_connect(connection, str(path))
        with contextlib.suppress(BrokenPipeError):
            await loop.sock_sendall(connection, f"{job_or_step}\n".encode())
        while not reply.endswith(b"\n") and len(reply) < _MAX_REPLY_BYTES:
            if not (chunk := await loop.sock_recv(connection, 1 << 16)):
                break
            reply += chunk
    return bytes(reply)
