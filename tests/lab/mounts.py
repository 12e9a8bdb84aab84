"""A mount that hangs, as NFS does when its server is gone."""

import contextlib
import os
import subprocess

import pytest

from tests.lab import sandbox


@contextlib.contextmanager
def hung(folder):
    """Covers the folder with a FUSE mount that nobody serves. Waiting calls fail when it ends."""
    sandbox.enter()
    try:
        device = os.open("/dev/fuse", os.O_RDWR)
    except OSError as error:
        pytest.skip(f"this machine offers no FUSE: {error}")
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
    mount = ["mount", "--internal-only", "-t", "fuse", "-o", options, "hung", folder]
    with contextlib.ExitStack() as undo:
        undo.callback(os.close, device)
        subprocess.run(mount, pass_fds=[device], check=True, timeout=30)
        unmount = ["umount", "--internal-only", "--no-canonicalize", "--lazy", folder]
        undo.callback(subprocess.run, unmount, check=True, timeout=30)
        yield
