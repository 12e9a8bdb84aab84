"""Figures as words in a sentence."""

_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_SIZE_UNITS = (("TiB", 1 << 40), ("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))


def counted(number: float, noun: str, plural: str = "") -> str:
    """Such as `1 task` or `2,000 tasks`."""
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def span(seconds: float) -> str:
    """In its two largest units, such as `1 h 57 min`."""
    if seconds < 1:
        return "less than 1 s"
    parts: list[tuple[int, str]] = []
    rest = round(seconds)
    for unit, length in _TIME_UNITS:
        count, rest = divmod(rest, length)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count)


def size(byte_count: float) -> str:
    """Such as `1.5 GiB`."""
    unit, length = next((each for each in _SIZE_UNITS if byte_count >= each[1]), ("bytes", 1))
    return f"{round(byte_count / length, 1):g} {unit}"
