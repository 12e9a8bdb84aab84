"""The command line: one file a command."""

import contextlib
import signal

import click

from exporter.cli import (
    backfill,
    check,
    hash_password,
    once,
    past,
    process,
    reports,
    serve,
    usage,
    write_assets,
)
from exporter.core.errors import SettingsError
from exporter.core.words import printable

_COMMANDS = (
    *(reports.status, reports.job, past.jobs, past.node, usage.usage, check.check),
    *(once.once, backfill.backfill, write_assets.write_assets, hash_password.hash_password),
)


def main() -> None:
    process.tune_interpreter()
    process.guard_output()
    process.leave(_run_command())


def _run_command() -> int:
    """Returns the exit status."""
    for command in _COMMANDS:
        serve.serve.add_command(command)
    try:
        serve.serve(standalone_mode=False)
    except SystemExit as ending:
        return int(ending.code or 0)
    except click.Abort:
        return 130
    except click.ClickException as error:
        return _refuse(error.format_message())
    except SettingsError as error:
        return _refuse(str(error))
    except process.ClosedPipeError:
        return 128 + signal.SIGPIPE
    except process.OutputError as error:
        return _refuse(f"cannot write to standard output: {error}")
    return 0


def _refuse(message: str) -> int:
    with contextlib.suppress(OSError):  # standard error may be on the same full disk
        click.echo(f"hpc-exporter: {printable(' '.join(message.split()))}", err=True)
    return 2
