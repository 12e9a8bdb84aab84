"""One line of the report."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A `note` is a limit that may be intended. A `FAULT` loses series or makes numbers wrong."""

    verdict: Literal["ok", "note", "FAULT"]
    subject: str
    text: str
    fix: str = ""

    def __str__(self) -> str:
        lines = [f"  {self.verdict:<6}{self.subject:<23} {self.text}"]
        lines += [f"{'fix:':>31} {self.fix}"] if self.fix else []
        return "\n".join(map(_printable, lines))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def _printable(text: str) -> str:
    """Anyone can write a catalog's records, and a terminal obeys control characters."""
    return "".join(character if character.isprintable() else "?" for character in text)
