"""The names of text encodings."""

import codecs
from typing import Any

import webencodings

from ledger.errors import Problem

# Those that pages offer. Commands and settings take any name.
COMMON = {
    "utf-8": "UTF-8",
    "windows-1252": "Windows-1252 (Western)",
    "windows-1250": "Windows-1250 (Central European)",
    "windows-1251": "Windows-1251 (Cyrillic)",
    "windows-1253": "Windows-1253 (Greek)",
    "windows-1254": "Windows-1254 (Turkish)",
    "windows-1255": "Windows-1255 (Hebrew)",
    "windows-1256": "Windows-1256 (Arabic)",
    "windows-1257": "Windows-1257 (Baltic)",
    "iso-8859-2": "ISO 8859-2 (Central European)",
    "iso-8859-15": "ISO 8859-15 (Western)",
    "mac-roman": "Mac Roman",
    "cp932": "Shift JIS (Japanese)",
    "gb18030": "GB 18030 (Simplified Chinese)",
    "cp950": "Big5 (Traditional Chinese)",
    "cp949": "EUC-KR (Korean)",
    "utf-16-le": "UTF-16, little-endian",
    "utf-16-be": "UTF-16, big-endian",
}


def named(name: str) -> Any:
    """The `webencodings.Encoding` that browsers or Python call `name`."""
    try:
        if found := _of_browsers(name):
            return found
        b"\x81".decode(name, "replace")  # Refuses codecs that are not for text files, such as hex and idna.
        codec = codecs.lookup(name)
        return _of_browsers(codec.name) or webencodings.Encoding(name, codec)
    except (LookupError, ValueError):
        raise Problem(f"“{name[:80]}” is not a known encoding. Try utf-8, windows-1252 or windows-1250.") from None


def _of_browsers(name: str) -> Any:
    """Browsers refuse a few encodings, such as ISO-2022-KR, by giving their names to one called “replacement”."""
    return None if webencodings.LABELS.get(name.strip().lower()) == "replacement" else webencodings.lookup(name)
