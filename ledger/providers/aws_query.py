"""AWS's query protocol, which SNS speaks: a form goes out, and XML comes back."""

from collections.abc import Iterator, Mapping
from string import ascii_letters, digits
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring

# UTF-8 has neither byte, so they can stand for the form's own punctuation while the rest is escaped.
_EQUALS, _AND = b"\xfe", b"\xff"
_PLAIN = f"{ascii_letters}{digits}_.-~ ".encode() + _EQUALS + _AND
_PUNCTUATION = bytes.maketrans(_EQUALS + _AND + b" ", b"=&+")


def form(fields: Mapping[str, str]) -> bytes:
    """What `urlencode` gives, several times as quickly: it makes one pass for each byte value that needs escaping."""
    text = _AND.join([name.encode() + _EQUALS + value.encode() for name, value in fields.items()])
    text = text.replace(b"%", b"%25")
    for byte in set(text.translate(None, _PLAIN + b"%")):
        text = text.replace(b"%c" % byte, b"%%%02X" % byte)
    return text.translate(_PUNCTUATION)


def attribute_fields(prefix: str, attributes: Mapping[str, Mapping[str, str]]) -> Iterator[tuple[str, str]]:
    for number, (name, attribute) in enumerate(attributes.items(), 1):
        yield f"{prefix}.entry.{number}.Name", name
        for part, value in attribute.items():
            yield f"{prefix}.entry.{number}.Value.{part}", value


def lists_in(body: bytes, result: str) -> dict[str, Any]:
    """The lists under a reply's `result` element, each member as a dict of texts. Empty if it cannot be read."""
    try:
        root = fromstring(body)
    except (ParseError, LookupError, ValueError):
        return {}
    namespace = root.tag[: root.tag.find("}") + 1]
    found, skip = root.find(namespace + result), len(namespace)
    return {
        members.tag[skip:]: [{part.tag[skip:]: part.text for part in member} for member in members]
        for members in (() if found is None else found)
    }
