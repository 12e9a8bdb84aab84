"""The settings as options of a command, and `--help`."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from msgspec import inspect

from exporter.core.settings import Address, Duration, Pattern
from exporter.core.words import PrintableFormatter
from exporter.settings import loading
from exporter.settings.loading import Flag
from exporter.settings.schema import Settings

_FLAGS = {flag.variable.lower(): flag for flag in loading.flags()}
_KEYS = {flag.name: key for key, flag in _FLAGS.items()}
_SHOWS_ALL = f"{__name__}.shows_all"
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
complete_path = click.Path().shell_complete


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


class Command(click.Command):
    """`--help` has its own options, its `usual_settings` and examples. `--help-all` has all."""

    def __init__(
        self, *args: Any, usual_settings: Sequence[str] = (), examples: Sequence[str], **more: Any
    ) -> None:
        super().__init__(*args, **more)
        self.examples = examples
        self._unlisted = {each.name for each in self.params} & _FLAGS.keys()
        self._unlisted -= {_KEYS[name] for name in usual_settings}
        if self._unlisted:
            help_all = click.help_option(
                "--help-all", callback=self._show_all, help="Show every setting too, and exit."
            )
            help_all(self)

    def _show_all(self, ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
        if is_given and not ctx.resilient_parsing:
            ctx.meta[_SHOWS_ALL] = True
            click.echo(ctx.get_help())
            ctx.exit()

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        shows_all, rows = ctx.meta.get(_SHOWS_ALL), defaultdict(list)
        for option in self.get_params(ctx):
            is_listed = shows_all or option.name not in self._unlisted
            if is_listed and isinstance(option, click.Option):
                fitting = (name for name, has in _GROUPS.items() if re.search(has, option.opts[0]))
                rows[next(fitting, _OWN) if shows_all else _OWN].append(option.get_help_record(ctx))
        for title in (_OWN, *list(_GROUPS)[2:], _SERVING, _LIMITS):
            if rows[title]:
                with formatter.section(title):
                    formatter.write_dl([row for row in rows[title] if row])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in self.examples:  # not wrapped, so that it can be pasted
                formatter.write(f"  hpc-exporter {example}\n")


class MainCommand(Command, click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they were added, which has the most used first."""
        return list(self.commands)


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
                f"--{flag.name}",
                key,
                multiple=flag.repeatable,
                metavar=metavar,
                help=help,
                shell_complete=complete_path if metavar in ("FILE", "FOLDER", "PATH") else None,
            )
        command = option(command)
    return click.option(
        "--config.file",
        "config_file",
        type=Path,
        metavar="FILE",
        shell_complete=complete_path,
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
