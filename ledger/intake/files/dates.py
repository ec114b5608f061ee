"""Reads a date or a time as people spell it, and writes it as JSON Schema's formats want it."""

import re
from contextlib import suppress
from datetime import date, time

from ledger.errors import Problem

DATE, DATE_TIME = "date", "date-time"

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {form: number for number, name in enumerate(_NAMES.split(), 1) for form in (name, name[:3])} | {"sept": 9}
_SPELLING = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?: (?P<packed>(?:19|20)[0-9]{6})
      | (?P<a>[0-9]{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.\ 年]\ ?
        (?P<b>[0-9]{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\ 月]\ ?
        (?P<c>[0-9]{1,4}) [.日]? )
    (?: (?:t|,?\ ) (?P<hour>[0-9]{1,2}) : (?P<minute>[0-9]{2}) (?: : (?P<second>[0-9]{2}) (?P<part>\.[0-9]+)? )?
        (?: \ ?(?P<half>[ap])m )?
        (?: \ ?(?: (?P<utc>z|utc|gmt) | (?P<offset>[-+][0-9]{2}) (?: :?(?P<minutes>[0-9]{2}) )? ) )? )?""",
    re.VERBOSE,
)
_ISO_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")


class Ambiguous(Problem):
    """The text has more than one meaning. The message says why, and quotes none of it."""


def convert(text: str, wanted: str) -> str | None:
    """`text` in the format `wanted`, or None if it is no such thing."""
    if wanted == DATE and _ISO_DATE.fullmatch(text):
        return text
    if len(text) > 80 or not (found := _SPELLING.fullmatch(" ".join(text.lower().split()))):
        return None
    if not (day := _day(found)) or not (clock := _clock(found)):
        return None
    zone = "Z" if found["utc"] else found["offset"] and f"{found['offset']}:{found['minutes'] or '00'}"
    if wanted == DATE:
        # Spreadsheets and databases write midnight after a date. Any other time would be lost.
        return None if zone or clock.strip("0:.") else day.isoformat()
    if not zone:
        raise Ambiguous("the time is ambiguous, as it has no time zone. Write it as in 2026-01-31T09:30:00+01:00")
    return f"{day.isoformat()}T{clock}{zone}"


def _day(found: re.Match[str]) -> date | None:
    packed = found["packed"]
    a, b, c = (packed[:4], packed[4:6], packed[6:]) if packed else found.group("a", "b", "c")
    if len(a) == 4 and a.isdecimal():
        orders = [(a, b, c)]
    elif len(c) == 4:
        orders = [(c, a, b), (c, b, a)]
    elif len(c) == 2:
        raise Ambiguous("the date is ambiguous, as its year has only two digits. Write it as in 2026-01-31")
    else:
        return None
    days = set()
    for year, month, day in orders:
        with suppress(ValueError):
            days.add(date(int(year), _MONTHS.get(month) or int(month), int(day)))
    if len(days) > 1:
        raise Ambiguous(
            "the date is ambiguous, as its day and month could be either way round. Write it as in 2026-01-31"
        )
    return days.pop() if days else None


def _clock(found: re.Match[str]) -> str | None:
    hour, minute, second = (int(part or 0) for part in found.group("hour", "minute", "second"))
    if found["half"]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + 12 * (found["half"] == "p")
    try:
        return time(hour, minute, second).isoformat() + (found["part"] or "")
    except ValueError:
        return None
