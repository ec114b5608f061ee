"""Guards for a terminal whose encoding is not UTF-8."""

import io
import os
import sys
from collections.abc import Iterable

from ledger.errors import Problem
from ledger.text import UNSTORABLE


def escape_unencodable_output() -> None:
    """Has standard output write `\\xe9` for a character that it cannot encode, as standard error already does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def require_decoded(arguments: Iterable[str]) -> None:
    """Refuses an argument that Python could not decode, as it would match or store some other text than was typed.

    The name of a file is the exception: its bytes still lead to that file.
    """
    for argument in arguments:
        if UNSTORABLE.search(argument) and not os.path.exists(argument):  # noqa: PTH110  Path's raises on a long name.
            raise Problem(
                f"The argument {os.fsencode(argument).decode('ascii', 'backslashreplace')} is not "
                f"{sys.getfilesystemencoding()} text. Use a terminal in UTF-8, and set PYTHONUTF8=1."
            )
