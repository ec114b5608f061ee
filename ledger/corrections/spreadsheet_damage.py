"""Tells a cell that a spreadsheet has rewritten from one that a person has edited."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

DIGITS = 15  # The significant digits that a spreadsheet keeps.
SHOWN_DIGITS = 9  # The fewest digits of a longer number that its General format may save.

_NUMBER = re.compile(
    r"(\(?)([-+]?)[$€£]?\s?([0-9][0-9.,' ]{0,400}|[.,][0-9]{1,400})([eE][-+]?[0-9]{1,3})?\s?([%$€£]?)\)?"
)
_FRACTION = re.compile(r"(-?)([0-9]{1,15}) ([0-9]{1,9})/([1-9][0-9]{0,8})")
_EXPONENT = re.compile(r"-?[0-9](?:[.,][0-9]+)?E[-+][0-9]{2,3}")
_MONTH = r"(?:jan|feb|m[aä]r|mrz|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DAY = rf"[0-9]{{1,4}}(?:[-/.][0-9]{{1,4}}){{1,2}}|(?:[0-9]{{1,2}}[-/. ]*)?{_MONTH}(?:[-/, ]*[0-9]{{1,4}}){{0,2}}"
_TIME = r"[0-9]{1,3}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AP]M)?(?: ?(?:Z|UTC|[-+][0-9]{2}:?[0-9]{2}))?"
_DATE = re.compile(rf"(?:{_DAY})(?:(?:T|,? )(?:{_TIME}))?|{_TIME}", re.IGNORECASE)
_SERIAL = re.compile(r"[0-9]{5}(?:[.,][0-9]+)?|0[.,][0-9]{4,}")  # A date as days since 1900, or a time as part of one.
_ERROR = re.compile(r"#(?:#+|[A-ZÄÖÜ/0]+[?!]|N/A|NV)|Err:[0-9]+")
_TRUTH = {
    "true": ("TRUE", "WAHR", "VRAI", "VERDADERO", "WAAR"),
    "false": ("FALSE", "FALSCH", "FAUX", "FALSO", "ONWAAR"),
}


class Damage(NamedTuple):
    what: str
    edited: bool = False  # A person changed the value too, so the old one is not what they want either.


def damage(old: str, new: str, is_text: bool = True) -> Damage | None:
    """What a spreadsheet seems to have done to make `new`, which differs from the exported `old`."""
    if old.strip() and new.strip() == old.strip():
        if len(new) > len(old):
            return Damage("Spaces were added")
        return Damage("Spaces around the number were dropped") if is_text and _readings(new) else None
    if _ERROR.fullmatch(new):
        return Damage("It shows a spreadsheet error", edited=True)
    spellings = _TRUTH.get(old.strip().lower(), ())
    if spellings and (new in spellings or new.lower() == old.lower()):
        return Damage("True or false was spelt another way")
    if spellings and is_text and any(new in words for words in _TRUTH.values()) and not old.isupper():
        return Damage("True or false was spelt another way", edited=True)
    return _of_number(old.strip(), new.strip(), is_text) or _of_date(old.strip(), new.strip()) or _of_letters(old, new)


def _of_number(old: str, new: str, is_text: bool) -> Damage | None:
    after = _readings(new)
    for was in _readings(old):
        for now in after:
            if was == now:
                return Damage("Zeros were dropped" if _zeros(new) < _zeros(old) else "The number was reformatted")
            if _is_rounded(was, now, "e" in new.lower()):
                return Damage("The number was rounded")
    digits = new.lstrip("-")
    if _EXPONENT.fullmatch(new) or (digits.isdecimal() and digits[DIGITS:] and not digits[DIGITS:].strip("0")):
        return Damage("The number may have been rounded", edited=True)
    if is_text and re.fullmatch("0[0-9]+", old) and new.isdecimal() and len(new) < len(old) and new[0] != "0":
        return Damage("Zeros may have been dropped", edited=True)
    if is_text and re.fullmatch(r"\+[0-9]+", old) and new.isdecimal():
        return Damage("The plus sign may have been dropped", edited=True)
    return None


def _zeros(text: str) -> int:
    return text.count("0")


def _readings(text: str) -> list[Decimal]:
    """The numbers that `text` could mean: with a decimal point, and with a decimal comma."""
    if mixed := _FRACTION.fullmatch(text):
        return [Decimal(f"{mixed[1]}1") * (int(mixed[2]) + Decimal(mixed[3]) / int(mixed[4]))]
    if not (match := _NUMBER.fullmatch(f"-{text[:-1]}" if text.endswith("-") else text)):
        return []
    bracket, sign, digits, exponent, unit = match.groups("")
    found = []
    for point, group in (".,", ",."):
        if parts := re.fullmatch(
            rf"([0-9]*|[0-9]{{1,3}}(?:[{group}' ][0-9]{{3}})+)(?:[{point}]([0-9]*))?", digits.strip()
        ):
            whole = re.sub("[^0-9]", "", parts[1])
            number = Decimal(f"{'-' if bracket else sign}0{whole}.{parts[2] or ''}{exponent}")
            found += [number, number / 100] if unit == "%" else [number]
    return found


def _is_rounded(was: Decimal, now: Decimal, in_exponent_form: bool) -> bool:
    if not now or not was:
        return False
    had, has = (len("".join(map(str, number.as_tuple().digits)).rstrip("0")) for number in (was, now))
    if had > DIGITS and now in (Decimal(float(was)), Decimal(repr(float(was)))):
        return True
    # 10.126 to 10.13 is a person's doing, and so is a change to the last digit of a whole number that fits.
    long = had > DIGITS or (had > SHOWN_DIGITS and was != was.to_integral_value() and has >= SHOWN_DIGITS - 3)
    if not (long or in_exponent_form) or has >= had or has > DIGITS:
        return False
    return abs(was - now) < Decimal(10) ** (
        now.adjusted() + 1 - (has if in_exponent_form or has < 13 else DIGITS - 1)
    ) and (in_exponent_form or abs(was - now) <= abs(was) / 10**6)


def _of_date(old: str, new: str) -> Damage | None:
    if not _DATE.fullmatch(old):
        return None
    if _SERIAL.fullmatch(new) and not _readings(old):
        return Damage("The date became a number")
    if not _DATE.fullmatch(new) or (_readings(old) and _readings(new)):
        return None
    was, now = _parts(old), _parts(new)
    if _shape(old) == _shape(new) and was != now and not (_padded(old) and _unpadded(new)):
        return None
    # A reformatted date may gain a midnight, a 12-hour clock, and the year or day that it lacked.
    extra = set(now) - {0, 12, *was, *(part - 12 for part in was)}
    return Damage("The date was reformatted", edited=len(extra) > (2 if len(was) < 3 else 0))


def _parts(date: str) -> list[int]:
    return [int(part[-2:] if len(part) == 4 else part[:6]) for part in re.findall("[0-9]+", date)]


def _shape(date: str) -> str:
    return re.sub("[a-z]{3,}", "m", re.sub("[0-9]+", lambda part: "y" if len(part[0]) == 4 else "9", date.lower()))


def _padded(date: str) -> bool:
    return bool(re.search("(?<![0-9:])0[0-9](?![0-9])", date))


def _unpadded(date: str) -> bool:
    return bool(re.search("(?<![0-9])[0-9](?![0-9])", date))


def _of_letters(old: str, new: str) -> Damage | None:
    if old.isascii():
        return None
    lost = Damage("Letters were lost or garbled by the file's encoding")
    if unicodedata.normalize("NFC", old) == unicodedata.normalize("NFC", new):
        return Damage("Accents were written another way")
    with suppress(UnicodeError):
        if new.encode("cp1252").decode() == old:
            return lost
    if len(old) < 1000 and re.fullmatch(_with_question_marks(old), new):
        return lost
    gone = any(not character.isascii() for character in set(old) - set(new))
    garbled = new.count("?") > old.count("?") or (re.search("[ÃÂ][^ -~]|â€", new) and not re.search("[ÃÂ]|â€", old))
    return lost._replace(edited=True) if gone and garbled else None


def _with_question_marks(text: str) -> str:
    return "".join(
        re.escape(each) if each.isascii() else rf"(?:{each}|\?{{1,{1 + (ord(each) > 0xFFFF)}}}+)" for each in text
    )
