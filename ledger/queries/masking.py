"""An error's message may quote the payload, so whoever may not see payloads gets only its pattern.

Pages, exports and the API pass every such message through `readable`, and a viewer's search reads only patterns.
"""

from functools import lru_cache

from ledger.transitions.causes import pattern_of

_pattern_of = lru_cache(maxsize=1024)(pattern_of)  # A list repeats a few messages many times.


def readable(message: str, payloads: bool, code: str = "") -> str:
    """`payloads` is whether the reader may see them. Give a record's own `code`, so that it reads as its cause does."""
    return message if payloads else _pattern_of(code, message)
