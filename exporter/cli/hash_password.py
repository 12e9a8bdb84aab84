"""`hpc-exporter hash-password`."""

import os
import sys

import click

from exporter.cli.options import Command
from exporter.core.errors import SettingsError


@click.command("hash-password", cls=Command, examples=["hash-password < password.txt"])
def hash_password() -> None:
    """Hashes a password for basic_auth_users. It is typed, or read from standard input."""
    from exporter.web import guard

    if sys.stdin is None:  # started with `<&-`
        password = b""
    elif sys.stdin.isatty():
        typed = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
        password = os.fsencode(typed)
    else:
        password = sys.stdin.buffer.read(4096).strip()  # as Prometheus trims its password_file
    if not 0 < len(password) <= guard.BCRYPT_BYTES:
        raise SettingsError(f"a password must have 1 to {guard.BCRYPT_BYTES} bytes")
    click.echo(guard.hash_password(password))
