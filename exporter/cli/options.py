"""The settings as options of a command, and `--help`."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import click
from click.core import ParameterSource
from msgspec import inspect

from exporter.core.settings import Address, Duration, Pattern
from exporter.core.words import PrintableFormatter
from exporter.settings import loading
from exporter.settings.loading import Flag
from exporter.settings.schema import Settings

_OWN = "Options"
_SERVING = "Serving"
_LIMITS = "Limits on load and on series"
# An option is in the first group whose pattern its name has.
_GROUPS = {
    _LIMITS: r"[.-]max-|-per-minute|-parallel-|interval|-hold|-controller-time|-retention|-after",
    _SERVING: r"^--(web|collectors|state)\.|publish-private",
    "Reading Slurm": r"^--slurm",
    "Reading Work Queue, TaskVine and Makeflow": r"^--workqueue",
}
_BY_TYPE = {Duration: "DURATION", Address: "HOST:PORT", Pattern: "REGEX", Path: "FILE"}
# By the last word of the option's name, where its type says too little.
_BY_NAME = {
    **dict.fromkeys(("catalog", "manager"), "HOST:PORT"),
    "folder": "FOLDER",
    "url": "URL",
    "allow": "NETWORK",
    "socket": "SOCKET",
}


def placeholder(flag: Flag) -> str:
    kind = flag.kind.item_type if isinstance(flag.kind, inspect.CollectionType) else flag.kind
    if isinstance(kind, inspect.LiteralType):
        return flag.path[-1].upper()
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        return "N"
    own_type = kind.cls if isinstance(kind, inspect.CustomType) else str
    if own_type is Path and (flag.repeatable or flag.name.endswith("directory")):
        return "PATH" if flag.repeatable else "FOLDER"
    return _BY_NAME.get(re.split(r"[.-]", flag.name)[-1]) or _BY_TYPE.get(own_type, "NAME")


class GroupedCommand(click.Command):
    left_out: tuple[str, ...] = ()  # groups whose options are accepted, but not listed

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = defaultdict(list)
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (row := option.get_help_record(ctx)):
                fitting = (name for name, has in _GROUPS.items() if re.search(has, option.opts[0]))
                rows[next(fitting, _OWN)].append(row)
        for title in (_OWN, *list(_GROUPS)[2:], _SERVING, _LIMITS):
            if rows[title] and title not in self.left_out:
                with formatter.section(title):
                    formatter.write_dl(rows[title])
        if self.left_out:
            formatter.write_paragraph()
            formatter.write_text("It also takes the other options of `hpc-exporter --help`.")


class ReportCommand(GroupedCommand):
    left_out = (_SERVING, _LIMITS)


class MainCommand(GroupedCommand, click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added, which has the most used first."""
        return list(self.commands)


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
