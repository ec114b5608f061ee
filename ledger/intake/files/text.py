"""Opens a file's bytes as text."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse
from math import inf
from pathlib import Path
from typing import BinaryIO, Self, TextIO

from charset_normalizer import from_bytes

from ledger.errors import Problem

# In order of preference: bytes that are valid UTF-8 are UTF-8, however odd their text looks.
ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
ADVICE = "Save it as UTF-8, or name its encoding (--encoding)."
BLOCK = 1 << 16

Source = Callable[[], BinaryIO]  # Opens the same bytes afresh each time.

# Nearly any bytes decode as Windows-1252. This is how it shows another alphabet, or UTF-8's accents and punctuation.
_GARBLED = re.compile("[À-ÿ]{4}|Ã[¡-¼]|â€[™œ“”]")

_MARK = "\udfff"  # No decoded text holds a lone surrogate.
codecs.register_error("batchops.mark", lambda error: (_MARK, error.end))


@dataclass(frozen=True)
class Text:
    """Bytes that can be read as text any number of times."""

    source: Source
    codec: str
    label: str
    advice: str = ADVICE

    @classmethod
    def of(cls, source: Source, encoding: str = "", advice: str = ADVICE) -> Self:
        codec = encoding or _codec(source, advice)
        try:
            io.TextIOWrapper(io.BytesIO(), codec)
        except (LookupError, ValueError):
            raise Problem(f"“{encoding}” is not a known encoding. Try utf-8, utf-16 or windows-1252.") from None
        return cls(source, codec, encoding or ENCODINGS[codec], advice)

    @contextmanager
    def open(self, newline: str) -> Iterator[TextIO]:
        """The text after any byte-order mark. Bytes that don't decode refuse the file."""
        try:
            with io.TextIOWrapper(self.source(), self.codec, newline=newline) as stream:
                if stream.read(1) != "\ufeff":
                    stream.seek(0)
                yield stream
        except UnicodeError:
            raise Problem(f"Line {self._bad_line():,} is not valid {self.label}. {self.advice}") from None

    def head(self) -> str:
        with self.open("") as stream:
            return stream.read(4 * BLOCK)

    def _bad_line(self) -> int:
        line = 1
        with io.TextIOWrapper(self.source(), self.codec, errors="batchops.mark") as stream:
            try:
                while block := stream.read(BLOCK):
                    before, found, _ = block.partition(_MARK)
                    line += before.count("\n")
                    if found:
                        break
            except UnicodeError:  # UTF-16 without its mark fails before any error handler is asked.
                pass
        return line


def read_text(path: Path) -> str:
    """All of a small file."""
    with Text.of(lambda: path.open("rb"), advice="Save it as UTF-8.").open("") as stream:
        return stream.read()


def _codec(source: Source, advice: str) -> str:
    # Without the library's scores, which take some UTF-8 for Windows-1252, and refuse a list of prices in pounds.
    matches = from_bytes(_sample(source), cp_isolation=list(ENCODINGS), threshold=inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: list(ENCODINGS).index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and _GARBLED.search(str(match))):
        raise Problem(f"The file is not text in UTF-8, UTF-16 or Windows-1252, or mixes them. {advice}")
    return match.encoding


def _sample(source: Source) -> bytes:
    """A UTF-16 mark, or else the first block that is not plain ASCII: a large file cannot be handed over whole."""
    with source() as stream:
        block = next(filterfalse(bytes.isascii, iter(partial(stream.read, BLOCK), b"")), b"")
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return block[:2]
        return block + re.sub(rb"(?s)[^\x80-\xbf].*", b"", stream.read(3))  # To the end of its last character.
