"""Undoes what a browser or a terminal did to scontrol's output before someone saved it."""

import html
import re

TERMINAL_WIDTHS = range(40, 501)

_PAGE_START = re.compile(r"\s*+<[!?a-zA-Z]")
_UNSHOWN = re.compile(r"<(script|style|title)\b.*?(?:</\1>|\Z)|<!--.*?(?:-->|\Z)", re.I | re.S)
_LINE_TAG = re.compile(r"(?:<(?:br|/?(?:p|pre|div|tr|li|h[1-6]))\b[^<>]*+>)\n?", re.I)
_CELL_TAG = re.compile(r"</t[dh]>", re.I)
_TAG = re.compile(r"<[!?/a-zA-Z][^<>]*+>")
_ENDS_IN_TAG = re.compile(r"<(?:br ?/?|/p|/div)>[^\S\n]*+$", re.I | re.M)
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[mK]")

_KEY = re.compile(r"[A-Za-z][\w:/]{0,31}=")
_HEAD = re.compile(r"\s*+(?:JobId|NodeName)=", re.I)
_CAPITAL_KEY = re.compile(r"\s[A-Z][a-z]++[A-Z][a-z]++=")
_SMALL_START = re.compile(r"\n[a-z]")
# A line that begins in the middle of a value, or ends in the middle of a key.
_BROKEN_VALUE = re.compile(r"\n[^\S\n]*+(?![A-Za-z][\w:/]{0,31}+=)(?:[\w,:=(/]|\[[0-9])")
_BROKEN_KEY = re.compile(r" [A-Z][A-Za-z]{0,31}+\n\w")
_NOT_INDENTED = re.compile(r"\n\w")
_MAY_GO_ON = re.compile(r"\n(?!JobId=|NodeName=)\S")


def restore(text: str) -> str:
    """The text as scontrol printed it. Text that was saved as it was is returned unchanged."""
    return _unwrap(_COLOUR.sub("", _from_html(text) if _is_html(text) else text))


def refuse_broken_lines(own_fields: str) -> None:
    """ValueError unless each line begins with a key, as all lines of Slurm's own fields do."""
    is_word_cut = _NOT_INDENTED.search(own_fields) and (
        _BROKEN_KEY.search(own_fields)
        or (_CAPITAL_KEY.search(own_fields) and _SMALL_START.search(own_fields))
    )
    if is_word_cut or _BROKEN_VALUE.search(own_fields):
        raise ValueError(
            "a line is wrapped, or mixed with other text: save scontrol's output with '> FILE'"
        )


def _is_html(text: str) -> bool:
    """A job can be named `<br>`, so one tag proves nothing."""
    if _PAGE_START.match(text):
        return True
    ends = len(_ENDS_IN_TAG.findall(text))
    return ends > max(3, text.count("\n") / 2)


def _from_html(page: str) -> str:
    lines = _LINE_TAG.sub("\n", _UNSHOWN.sub("", page))
    return html.unescape(_TAG.sub("", _CELL_TAG.sub(" ", lines))).replace("\u00a0", " ")


def _unwrap(text: str) -> str:
    """Joins the lines that were cut at a fixed width, which is then that of the longest line."""
    if not _MAY_GO_ON.search(text):
        return text
    lines = text.split("\n")
    width = max((len(line) for line in lines if "=" in line), default=0)
    if width not in TERMINAL_WIDTHS:
        return text
    in_bytes = lines if text.isascii() else map(str.encode, lines)
    sizes = enumerate(zip(map(len, lines), map(len, in_bytes), strict=True))
    # A terminal counts characters, and fold counts bytes.
    cuts = [at for at, size in sizes if width in size and _goes_on(lines, at)]
    certain = [at for at in cuts if _splits_value(lines[at], lines[at + 1])]
    if len(certain) < 2 and not any(lines[at].startswith("   ") for at in certain):
        return text
    early_breaks = {
        at
        for at, line in enumerate(lines)
        if width / 2 < len(line) < width - 2 and "=" in line and _goes_on(lines, at)
        if not lines[at + 1][0].isspace()
    }
    if len(early_breaks.difference(cuts)) > len(cuts):  # wrapped between words, or not indented
        return text
    # Where both sides are whole fields, the break took the place of a space.
    joined = {at for at in cuts if not _parts_fields(lines[at], lines[at + 1])}
    return "".join(line if at in joined else line + "\n" for at, line in enumerate(lines))[:-1]


def _goes_on(lines: list[str], at: int) -> bool:
    return at + 1 < len(lines) and bool(lines[at + 1]) and not _HEAD.match(lines[at + 1])


def _splits_value(line: str, below: str) -> bool:
    if line[-1].isspace() or below[0].isspace() or below.startswith(("...", "…", "[...")):
        return False
    word = line.rpartition(" ")[2]
    if not _KEY.match(below):
        return True
    # A TRES list has keys of its own, as in `CfgTRES=cpu=4,mem=8G,gres/gpu:A100=1`.
    _, in_list, items = word.partition("TRES=")
    is_item_open = bool(in_list and items) and "=" not in items.rpartition(",")[2]
    return is_item_open or (below[0].islower() and not line.islower() and word[0].isupper())


def _parts_fields(line: str, below: str) -> bool:
    _, space, word = line.rpartition(" ")
    is_whole = bool(space and "=" in word and _KEY.match(below)) and below[0].isupper()
    return is_whole and not _splits_value(line, below)
