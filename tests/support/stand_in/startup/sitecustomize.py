"""Gives the Python process that loads it the stand-in's clock, users and account.

Python loads it from PYTHONPATH. It changes only the standard library, so it fits any release.
"""

import mmap
import os
import pwd
import selectors
import struct
import time

# The clock's offset, whether the directory service hangs, and the error of the host's date.
SHARED = struct.Struct("d?d")
FIRST_UID, GID, SLURM_UID = 30000, 30000, 64030
_WAKE_SECONDS = 0.02

_shared = bytes(SHARED.size)


def move_clocks():
    """Has no effect on the time until `join`. Call it before other modules are imported."""
    for name in ("time", "monotonic"):
        for suffix, convert in (("", float), ("_ns", lambda s: int(s * 1e9))):
            clock = getattr(time, name + suffix)
            setattr(time, name + suffix, _moved(clock, convert, is_date=name == "time"))


def join():
    """Follows the stand-in that the environment names, if it names one."""
    global _shared
    if "STAND_IN_SHARED" not in os.environ:
        return
    with open(os.environ["STAND_IN_SHARED"], "rb") as file:
        _shared = mmap.mmap(file.fileno(), SHARED.size, prot=mmap.PROT_READ)
    selectors.DefaultSelector.select = _waking(selectors.DefaultSelector.select)
    if stopped_at := os.environ.get("STAND_IN_STOPPED_AT"):
        time.time = _moved(lambda: float(stopped_at), float, is_date=True)
    if account := os.environ.get("STAND_IN_ACCOUNT"):
        os.getuid = os.geteuid = lambda: uid_of(account)
        pwd.getpwuid, pwd.getpwnam = _user_by_id, lambda name: _user_by_id(uid_of(name))


def uid_of(name):
    """KeyError unless the name is root, slurm, nobody or user<number>."""
    if name.startswith("user") and name[4:].isdecimal():
        return FIRST_UID + int(name[4:])
    return {"root": 0, "slurm": SLURM_UID, "nobody": 65534}[name]


def _user_by_id(uid):
    while SHARED.unpack_from(_shared)[1]:
        time.sleep(_WAKE_SECONDS)
    names = {uid_of(name): name for name in ("root", "slurm", "nobody")}
    if uid < FIRST_UID and uid not in names:
        raise KeyError(f"getpwuid(): uid not found: {uid}")
    name = names.get(uid, f"user{uid - FIRST_UID}")
    return pwd.struct_passwd((name, "x", uid, GID, "", "/tmp", "/bin/sh"))


def _moved(clock, convert, is_date):
    def read():
        offset, _, error = SHARED.unpack_from(_shared)
        return clock() + convert(offset + error if is_date else offset)

    return read


def _waking(select):
    """An event loop that waits for a timer must notice that the clock has moved past it."""
    return lambda self, timeout=None: select(self, timeout and min(timeout, _WAKE_SECONDS))


if __name__ == "sitecustomize":
    move_clocks()
    join()
