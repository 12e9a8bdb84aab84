"""What a collector declares, and how collectors are found."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any

from exporter.core import withholding
from exporter.core.inputs import SERVING, Derived, Maybe
from exporter.core.metrics import Samples
from exporter.core.scrape import Input
from exporter.core.withholding import Withheld

PUBLIC = None  # the privacy class of a collector that shows nothing which PrivateData can hide


class Collector:
    """One file's series. The file names it `COLLECTOR`, and needs no entry anywhere else.

    `build` gets the values of `inputs`, in order, as the function of a `Derived` does. A collector
    runs on each target that has all its inputs, and does not know which others run. Files that
    share a `name` are chosen together. Leaving out the collector `part_of` leaves this one out too.
    """

    def __init__(
        self,
        name: str,
        *,
        inputs: Sequence[Input[Any]],
        privacy: Input[Withheld] | None,
        build: Callable[..., Samples],
        part_of: str = "",
    ) -> None:
        self.name, self.privacy, self.part_of = name, privacy, part_of
        self.whole = Derived(build, *inputs)
        if privacy and any(map(_needs_history, inputs)):
            # A counter counts as served once it is built. Built while it is left out, a new one
            # would never show its first 0, and `increase()` would miss its first step.
            is_known = Derived(lambda found: not found.is_temporary or None, privacy, is_cheap=True)
            self.whole = Derived(lambda _, *values: build(*values), is_known, *inputs)
        self.public = Derived(withholding.apply, self.whole, privacy) if privacy else None


def _needs_history(each: Input[Any]) -> bool:
    return each is SERVING or (not isinstance(each, Maybe) and any(map(_needs_history, each.needs)))


def discover(*packages: str) -> list[Collector]:
    """The `COLLECTOR` of each module in the packages that has one."""
    modules = (
        importlib.import_module(f"{package}.{module.name}")
        for package in packages
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__)
    )
    return [module.COLLECTOR for module in modules if hasattr(module, "COLLECTOR")]
