"""Actions: any verb on any number of records, with a preview, a start, and a result for each record.

action = preview(REQUEUE, records, actor, "cause 12 of orders")  # Or an iterable of `Item`.
action = start(action, actor, reason)  # A small one is done on return, and workers take a large one.
"""

from ledger.actions.canary import DEFAULT_RATE, TRIAL, careful_by_default, may_be_careful
from ledger.actions.control import cancel, cancel_import, go_on, perform, start
from ledger.actions.previews import Item, add_items, begin_preview, end_preview, forget_previews, preview
from ledger.actions.reports import RESULTS, in_words, results, skips
from ledger.actions.rights import refusal
from ledger.actions.running import due, run

__all__ = [
    "DEFAULT_RATE",
    "RESULTS",
    "TRIAL",
    "Item",
    "add_items",
    "begin_preview",
    "cancel",
    "cancel_import",
    "careful_by_default",
    "due",
    "end_preview",
    "forget_previews",
    "go_on",
    "in_words",
    "may_be_careful",
    "perform",
    "preview",
    "refusal",
    "results",
    "run",
    "skips",
    "start",
]
