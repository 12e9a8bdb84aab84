"""The command line."""

import asyncio
import ctypes
import gc
import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from msgspec import inspect

from exporter import __version__
from exporter.core.errors import SettingsError
from exporter.registry import NAMES, choose_collectors
from exporter.service import Service
from exporter.settings import loading
from exporter.settings.schema import Settings

_M_ARENA_MAX = -8
_FLAGS = {flag.variable.lower(): flag for flag in loading.flags()}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command every setting as a flag. `load_settings` reads them."""
    for key, flag in reversed(_FLAGS.items()):
        if isinstance(flag.kind, inspect.BoolType):
            option = click.option(f"--{flag.name}/--no-{flag.name}", key, help=flag.help)
        else:
            default = "" if flag.default in (None, ()) else f" Default: {flag.default}."
            help = flag.help + (" Repeatable." if flag.repeatable else default)
            option = click.option(
                f"--{flag.name}", key, multiple=flag.repeatable, metavar="VALUE", help=help
            )
        command = option(command)
    return click.option(
        "--config.file",
        "config_file",
        type=Path,
        metavar="FILE",
        envvar=f"{loading.PREFIX}CONFIG_FILE",
        help=f"Settings as YAML. {loading.PREFIX}* variables override it, and flags override both.",
    )(command)


def load_settings() -> Settings:
    """The settings, with the flags given before and after the command's name."""
    context = click.get_current_context()
    given: dict[str, str | list[str]] = {}
    config_file = None
    for level in filter(None, (context.parent, context)):
        config_file = level.params.get("config_file") or config_file
        for key, flag in _FLAGS.items():
            if level.get_parameter_source(key) is ParameterSource.COMMANDLINE:
                value = level.params[key]
                given[flag.name] = list(value) if flag.repeatable else str(value)
    settings = loading.load(config_file, os.environ, given)
    logging.basicConfig(
        level=settings.log.level.upper(), format="%(asctime)s %(levelname)s %(message)s"
    )
    return settings


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="hpc-exporter")
@with_settings
def cli(**_: Any) -> None:
    """Serves Slurm, Work Queue and TaskVine metrics to Prometheus."""
    if click.get_current_context().invoked_subcommand is None:
        from exporter.web.server import serve  # `once` starts faster without the web server

        asyncio.run(serve(load_settings()))


@cli.command()
@click.option("--collect", multiple=True, type=click.Choice(NAMES), help="Only this one.")
@click.option("--exclude", multiple=True, type=click.Choice(NAMES), help="Not this one.")
@click.option("--cluster", metavar="NAME", help="Read this entry of `clusters` instead.")
@with_settings
def once(collect: list[str], exclude: list[str], cluster: str | None, **_: Any) -> None:
    """Prints one exposition. Exits 1 if a source failed."""
    settings = load_settings()
    sys.exit(asyncio.run(_print_once(settings, choose_collectors(collect, exclude), cluster)))


async def _print_once(settings: Settings, collectors: frozenset[str], cluster: str | None) -> int:
    async with Service(settings, authenticated=False, once=True) as service:
        target = service.clusters.get(cluster) if cluster else service.metrics
        if target is None:
            raise SettingsError(f"--cluster: the settings have no cluster {cluster!r}")
        if not target.collectors:
            raise SettingsError("the settings hold only /probe targets: name one with --cluster")
        deadline = time.monotonic() + settings.refresh.timeout + 1
        answer = await target.collect(deadline, collectors)
    sys.stdout.buffer.write(target.encoder.encode(answer.parts).content)
    sys.stdout.flush()
    return 0 if answer.is_healthy else 1


@cli.command()
@with_settings
def check(**_: Any) -> None:
    """Tests each source, and names the fixes. Exits 1 on a fault."""
    from exporter.check.report import examine

    sys.exit(0 if asyncio.run(examine(load_settings(), click.echo)) else 1)


@cli.command("write-assets")
@click.argument("folder", type=Path)
@click.option("--overwrite", is_flag=True, help="Replace files that differ from the shipped ones.")
def write_assets(folder: Path, overwrite: bool) -> None:
    """Writes the dashboards and rules into FOLDER."""
    from exporter import assets

    for path in assets.write(folder, overwrite=overwrite):
        click.echo(path)


@cli.command("hash-password")
def hash_password() -> None:
    """Hashes a password for basic_auth_users. It is typed, or read from standard input."""
    from exporter.web import passwords

    if sys.stdin.isatty():
        typed = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
        password = os.fsencode(typed)
    else:
        password = sys.stdin.buffer.read(4096).strip()  # as Prometheus trims its password_file
    if not 0 < len(password) <= passwords.BCRYPT_BYTES:
        raise SettingsError(f"a password must have 1 to {passwords.BCRYPT_BYTES} bytes")
    click.echo(passwords.hash_password(password))


def _tune_interpreter() -> None:
    # While threads build series, a request waits this long for the interpreter at each step.
    sys.setswitchinterval(0.001)
    # A reading makes records by the ten thousand, none in a cycle: collect less often than usual.
    gc.freeze()
    gc.set_threshold(10_000, 2, 2)
    # glibc gives each thread a heap, and each would keep the most it ever held.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def main() -> None:
    _tune_interpreter()
    try:
        cli(standalone_mode=False)
    except (click.ClickException, SettingsError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo(f"hpc-exporter: {' '.join(message.split())}", err=True)
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
