"""Slurm's JSON web tokens. Only Slurm verifies one; we read its user and its expiry."""

import base64
import time
from pathlib import Path

import msgspec

from exporter.core.errors import SourceError
from exporter.core.files import read_text


class _Claims(msgspec.Struct):
    sun: str = ""
    username: str = ""
    exp: float | None = None


def read_token(path: Path) -> str:
    """The token in the file, which may be the line that `scontrol token` prints.

    SourceError if there is none, or if it has expired.
    """
    token = read_text(path, 1 << 20).rpartition("SLURM_JWT=")[2].strip().strip("'\"")
    claims = _claims(token)
    if claims is None:
        raise SourceError(f"{path} holds no token: write the output of 'scontrol token' to it")
    if claims.exp is not None and claims.exp <= time.time():
        raise SourceError(f"the token in {path} has expired: write a new one from 'scontrol token'")
    return token


def token_user(token: str) -> str:
    claims = _claims(token) or _Claims()
    return claims.sun or claims.username


def _claims(token: str) -> _Claims | None:
    parts = token.split(".")
    if len(parts) != 3 or not (token.isascii() and token.isprintable()) or " " in token:
        return None
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(parts[1] + "=="), type=_Claims)
    except (ValueError, msgspec.DecodeError):
        return None
