"""The number formats that make a number a code: 123 is the postcode 00123, or 5551234 the phone number 555-1234."""

import re
from collections.abc import Callable
from functools import partial
from typing import IO
from xml.etree import ElementTree

Show = Callable[[int], str]

_TOKEN = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]|[_*].|.', re.DOTALL)
_CONDITION = re.compile(r"\[<=([0-9]{1,20})\]")  # Excel's own formats for phone numbers and postcodes choose by length.
_DIGIT = ("0", "#")


def codes_by_style(styles: IO[bytes]) -> dict[int, Show]:
    """For each cell style that shows a whole number as a code, the function that does so."""
    formats: dict[str | None, Show | None] = {}
    used: list[str | None] = []
    for _, element in ElementTree.iterparse(styles):
        name = element.tag.rpartition("}")[2]
        if name == "numFmts":
            formats = {each.get("numFmtId"): _code(each.get("formatCode", "")[:255]) for each in element}
        elif name == "cellXfs":
            used = [each.get("numFmtId") for each in element]
        if name not in ("numFmt", "xf"):
            element.clear()
    return {style: show for style, number in enumerate(used) if (show := formats.get(number))}


def _code(text: str) -> Show | None:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(text):
        if token == ";":
            sections.append([])
        elif token[0] not in "[_*":  # Colours, locales and padding.
            sections[-1].append(token)
    if (condition := _CONDITION.match(text)) and len(sections) > 1 and all(map(_is_code, sections[:2])):
        return lambda number: _show(sections[number > int(condition[1])], number)
    return partial(_show, sections[0]) if _is_code(sections[0]) and not re.search(r"\[[<>=]", text) else None


def _is_code(tokens: list[str]) -> bool:
    """A code has leading zeros, or dashes or brackets among its digits. An amount has neither."""
    if any(token.lower() in tuple(".,%?@/edmyhsg") for token in tokens):
        return False
    places = [index for index, token in enumerate(tokens) if token in _DIGIT]
    between = "".join(tokens[places[0] : places[-1]]) if places else ""
    return tokens.count("0") > 1 or "-" in between or ")" in between


def _show(tokens: list[str], number: int) -> str:
    digits, shown = list(str(number)), []
    first = next(index for index, token in enumerate(tokens) if token in _DIGIT)
    for index, token in reversed(list(enumerate(tokens))):
        if token not in _DIGIT:
            shown.append(token[1:] if token[0] == "\\" else token.strip('"'))
        elif not digits:
            shown.append(token.strip("#"))
        else:
            shown.append("".join(digits) if index == first else digits.pop())
    return "".join(reversed(shown))
