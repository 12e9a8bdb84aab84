"""A range of time, and how `--since` and `--until` give one.

Dates are read as people and Slurm write them, in this host's time zone. A date means its first
moment, as it does for sacct and sreport.
"""

import calendar
import contextlib
import re
from datetime import date, datetime, time, timedelta
from time import localtime, strftime
from typing import NamedTuple

from exporter.core import words

DAY = 86400
EXAMPLES = "Write it like 16h, 7d, yesterday, 2026-12-01 or 2026-12-01T18:00."

_EARLIEST = 946684800  # the year 2000: Slurm is younger
_HALF_A_YEAR = 183 * DAY
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
    **dict.fromkeys(("mo", "month", "months"), 30 * DAY),
    **dict.fromkeys(("y", "year", "years"), 365 * DAY),
}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]+) ?"
_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}  # Slurm's
_CLOCK = re.compile(
    r"(?:^|[ t-]|(?<=[0-9])_)"
    r"(?:([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? ?([ap]m)?|([0-9]{1,2}) ?([ap]m)"
    rf"|({'|'.join(_NAMED_HOURS)}))$"
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WITH_YEAR = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%Y/%m", "%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y", "%d-%b-%Y"),
)
_WITHOUT_YEAR = ("%d %b", "%d %B", "%b %d", "%B %d", "%b", "%B")
_TWO_NUMBERS = re.compile(r"([0-9]{1,2})[/.-]([0-9]{1,2})(?:[/.-]([0-9]{4}|[0-9]{2})|\.)?")


class Span(NamedTuple):
    """From `begin` up to `end`, which is not a part of it. Both are epoch seconds."""

    begin: int
    end: int

    @property
    def seconds(self) -> int:
        return self.end - self.begin

    def has(self, moment: int | None) -> bool:
        return moment is not None and self.begin <= moment < self.end

    def __str__(self) -> str:
        return f"from {words.moment(self.begin)} to {words.moment(self.end)}"


def parse_span(since: str | None, until: str | None, now: float, usual_seconds: int = DAY) -> Span:
    """Without `since`, the range is `usual_seconds` long. It never goes past the present second.

    ValueError, with a sentence for the user, if a date is unclear or the range has no time in it.
    """
    present = int(now)
    begins = _moments("since", since, present) if since else []
    ends = _moments("until", until, present) if until else [present]
    begin, end = _last(begins, present) if begins else None, _last(ends, present)
    if begin is None:
        begin = min(end, present) - usual_seconds
    elif end <= begin < ends[-1] < begin + _HALF_A_YEAR:  # from 08:00 until 17:00, asked at noon
        end = ends[-1]
    if begin > present:
        raise ValueError(f"The range begins in the future, at {words.moment(begin)}.")
    if end < begin:
        raise ValueError(f"The range is reversed: it goes {Span(begin, end)}.")
    if end == begin < present:
        raise ValueError(
            f"The range begins and ends at {words.moment(begin)}. A date means the start of that "
            "day or month, so for the whole of it, end the range at the next date."
        )
    return Span(begin, present + 1 if end >= present else end)


def _last(moments: list[int], present: int) -> int:
    return max((each for each in moments if each <= present), default=moments[0])


def _moments(name: str, text: str, present: int) -> list[int]:
    """What the text can mean, in order. `18:00` is yesterday's or today's, and so is a year."""
    plain = " ".join(text[:100].lower().replace(",", " ").split())
    plain = re.sub(r"^an? ", "1 ", plain)
    try:
        moments = _exact(plain, present) or _on_the_calendar(plain, date.fromtimestamp(present))
    except ValueError as error:
        raise ValueError(f'"{text[:40]}" in {name} {error}') from None
    if moments[0] < _EARLIEST:
        raise ValueError(f'"{text[:40]}" in {name} is before the year 2000. {EXAMPLES}')
    return moments


def _exact(text: str, present: int) -> list[int]:
    """The forms that need no time zone: `7d`, `now-2hours`, epoch seconds, and ISO with a zone."""
    if text == "now":
        return [present]
    if found := re.fullmatch(r"([0-9]{1,3})-([0-9]{2}):([0-9]{2}):([0-9]{2})", text):  # Slurm's
        days, hours, minutes, seconds = map(int, found.groups())
        return [present - days * DAY - hours * 3600 - minutes * 60 - seconds]
    if found := re.fullmatch(r"now ?- ?([0-9]{1,9})", text):
        return [present - int(found[1])]
    if found := re.fullmatch(r"(?:@|uts)?([0-9]{10})", text):
        return [int(found[1])]
    if found := re.fullmatch(rf"(?:now ?([+-]) ?|-|last )?((?:{_AMOUNT})+?)(?: ago)?", text):
        amounts = re.findall(_AMOUNT, found[2])
        if all(unit in _UNITS for _, unit in amounts):
            seconds = round(sum(float(number) * _UNITS[unit] for number, unit in amounts))
            return [present + seconds if found[1] == "+" else present - seconds]
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(_with_offset(text.upper(), present))
        if moment.tzinfo and ":" in text[:14]:  # Slurm's 2026-12-01-18:00 has no zone
            return [] if text[10:11] == "-" else [int(moment.timestamp())]
    return []


def _with_offset(text: str, present: int) -> str:
    """Reports name this host's zone, as in `2026-12-01 18:00 CET`, and people paste from them."""
    seasons = (localtime(present - quarter * 91 * DAY) for quarter in range(4))
    offsets = {"UTC": "Z"} | {each.tm_zone: strftime("%z", each) for each in seasons}
    rest, _, zone = text.rpartition(" ")
    return rest + offsets[zone] if zone in offsets else text


def _on_the_calendar(text: str, today: date) -> list[int]:
    if re.search(r"\b(night|tonight|overnight|morning|afternoon|evening)$", text):
        raise ValueError("names no hour. Write it like 18:00, or like yesterday 6pm.")
    clock = _CLOCK.search(text)
    day = text[: clock.start()].removesuffix(" at") if clock else text
    days = _days(day, today) if day or not clock else [today - timedelta(1), today]
    if days[0].year < 2000:
        return [0]
    return [_local(datetime.combine(each, _time(clock))) for each in days]


def _time(clock: re.Match[str] | None) -> time:
    if not clock or clock[7]:
        return time(_NAMED_HOURS[clock[7]] if clock else 0)
    hour, half = int(clock[1] or clock[5]), clock[4] or clock[6]
    with contextlib.suppress(ValueError):
        if not half or 1 <= hour <= 12:
            hour = hour % 12 + 12 * (half == "pm") if half else hour
            return time(hour, int(clock[2] or 0), int(clock[3] or 0))
    raise ValueError(f"has no such time of day. {EXAMPLES}")


def _days(text: str, today: date) -> list[date]:
    monday, first = today - timedelta(today.weekday()), today.replace(day=1)
    named = {
        "today": today,
        "yesterday": today - timedelta(1),
        "tomorrow": today + timedelta(1),
        "this week": monday,
        "last week": monday - timedelta(7),
        "this month": first,
        "last month": (first - timedelta(1)).replace(day=1),
        "this year": date(today.year, 1, 1),
        "last year": date(today.year - 1, 1, 1),
    }
    if text in named:
        return [named[text]]
    for number, name in enumerate(_WEEKDAYS):
        if text.removeprefix("last ") in (name, name[:3]):
            back = (today.weekday() - number) % 7
            return [today - timedelta(back or 7 * text.startswith("last "))]
    # Slurm's MMDD and MMDDYY always have the month first.
    if found := re.fullmatch(r"(0[1-9]|1[0-2])([0-3][0-9])([0-9]{2})?", text):
        return _in_year(found[3], int(found[1]), int(found[2]), today)
    if found := _TWO_NUMBERS.fullmatch(text):
        one, other = int(found[1]), int(found[2])
        if one != other and 1 <= min(one, other) <= max(one, other) <= 12:
            either = (f"{day} {calendar.month_name[m]}" for day, m in ((other, one), (one, other)))
            raise ValueError(f"can be {' or '.join(either)}. Write the year first: 2026-12-01.")
        return _in_year(found[3], min(one, other), max(one, other), today)
    text = re.sub(r"(?<=[0-9])(?:st|nd|rd|th)\b", "", text)
    for form in (*_WITH_YEAR, *(["%Y%m%d"] if len(text) == 8 else [])):
        with contextlib.suppress(ValueError):
            return [datetime.strptime(text, form).date()]
    for form in _WITHOUT_YEAR:
        with contextlib.suppress(ValueError):
            leap = datetime.strptime(f"{text} 2000", f"{form} %Y")
            return _in_year(None, leap.month, leap.day, today)
    raise ValueError(f"is not a date or a length of time. {EXAMPLES}")


def _in_year(year: str | None, month: int, day: int, today: date) -> list[date]:
    years = [int(year) + 2000 * (len(year) == 2)] if year else [today.year - 1, today.year]
    days = []
    for each in years:
        with contextlib.suppress(ValueError):
            days.append(date(each, month, day))
    if not days:
        raise ValueError(f"is not a day of the calendar. {EXAMPLES}")
    return days


def _local(moment: datetime) -> int:
    """Where clocks change, an hour comes twice or not at all. A day always has a first moment."""
    if moment.year > 9000:
        raise ValueError(f"is too far in the future. {EXAMPLES}")
    first, second = moment.timestamp(), moment.replace(fold=1).timestamp()
    if first != second and moment.time() != time(0):
        happens = "happened twice" if first < second else "did not exist"
        example = moment.astimezone().isoformat(timespec="minutes")
        raise ValueError(f"{happens}, because the clocks changed. Add the zone, as in {example}.")
    return int(first)
