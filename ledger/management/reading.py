"""The options of every command that reads a file."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Mapping
from typing import Any

from ledger.intake.options import Advice, BrokenQuote, DoubtfulQuote, NoIdField, ReadOptions, WrongEncoding

ADVICE: Advice = {
    NoIdField: "Name the one that holds the event ID with --id-field.",
    WrongEncoding: "Name the file's encoding, as in --encoding windows-1252, or save it as UTF-8.",
    BrokenQuote: f"If quotes are ordinary characters in this file, add --no-quotes. {BrokenQuote.advice}",
    DoubtfulQuote: "If they are, add --no-quotes. If they are one row, add --quotes.",
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--id-field", default="", help="the field that holds the event ID")
    parser.add_argument("--encoding", default="", help="such as windows-1252, if the file is not Unicode")
    parser.add_argument(
        "--quotes", action=BooleanOptionalAction, help="whether quotes wrap values, or are ordinary characters"
    )


def options_from(given: Mapping[str, Any]) -> ReadOptions:
    return ReadOptions(**{name: given[name] for name in ReadOptions.__struct_fields__})
