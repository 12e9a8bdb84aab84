"""The settings as options of a command."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

import click
from click.core import ParameterSource
from msgspec import inspect

from exporter.cli.help import placeholder
from exporter.core.printable import PrintableFormatter
from exporter.settings import loading
from exporter.settings.schema import Settings

_FLAGS = {flag.variable.lower(): flag for flag in loading.flags()}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command every setting as a flag. `load_settings` reads them."""
    for key, flag in reversed(_FLAGS.items()):
        if isinstance(flag.kind, inspect.BoolType):
            option = click.option(f"--{flag.name}/--no-{flag.name}", key, help=flag.help)
        else:
            shown = ", ".join(flag.default) if flag.repeatable else flag.default
            default = "" if flag.default in (None, ()) else f" Default: {shown}."
            help = flag.help + (" Repeatable." if flag.repeatable else "") + default
            metavar = placeholder(flag)
            option = click.option(
                f"--{flag.name}", key, multiple=flag.repeatable, metavar=metavar, help=help
            )
        command = option(command)
    return click.option(
        "--config.file",
        "config_file",
        type=Path,
        metavar="FILE",
        envvar=f"{loading.PREFIX}CONFIG_FILE",
        help=f"A YAML file of settings. {loading.PREFIX}* variables override it, and flags "
        "override both.",
    )(command)


def given_flags() -> dict[str, str | list[str]]:
    """The settings on the command line, before and after the command's name."""
    given: dict[str, str | list[str]] = {}
    for level in _levels():
        for key, flag in _FLAGS.items():
            if level.get_parameter_source(key) is ParameterSource.COMMANDLINE:
                value = level.params[key]
                given[flag.name] = list(value) if flag.repeatable else str(value)
    return given


def load_settings() -> Settings:
    config_file = None
    for level in _levels():
        config_file = level.params.get("config_file") or config_file
    settings = loading.load(config_file, os.environ, given_flags())
    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=settings.log.level.upper(), handlers=[handler])
    return settings


def _levels() -> list[click.Context]:
    context = click.get_current_context()
    return [context.parent, context] if context.parent else [context]
