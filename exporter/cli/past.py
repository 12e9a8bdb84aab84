"""The commands `jobs` and `node`, and what all commands about a range of time share."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., None])

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print every row as CSV.")


def range_options(usual: str) -> Callable[[Command], Command]:
    """`--since` and `--until`. `usual` says what the range is without them."""
    since = click.option(
        "--since",
        "-S",
        metavar="TIME",
        help="The start of the range, such as 16h, 7d, yesterday, 2026-12-01 or "
        f"2026-12-01T18:00. Default: {usual}.",
    )
    until = click.option(
        "--until",
        "-E",
        metavar="TIME",
        help="The end of the range. A date means the start of that day. Default: now.",
    )
    return lambda command: since(until(command))


def refuse_two_formats(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")


@contextlib.contextmanager
def progress_bar(*, prints_meanwhile: bool = False) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the share that is done. Only a terminal shows the bar.

    A command that `prints_meanwhile` has no bar while its output goes to the terminal too.
    """
    if not sys.stderr.isatty() or (prints_meanwhile and sys.stdout.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading accounting", total=1)
        yield lambda share: bar.update(task, completed=share)
