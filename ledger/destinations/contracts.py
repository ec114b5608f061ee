"""A destination's contract and policy in plain words, for its page."""

from ledger.destinations.manage import unknowns_in_words
from ledger.models import Destination
from ledger.text import plural

MATCHING = {
    "ID": "Each result names its entry by ID. An entry that the reply leaves out, or lists twice, is unknown.",
    "position": "Results are matched by position, so a reply of the wrong length makes the whole batch unknown.",
    "key": "The reply lists what was not written, matched by the full key. A key never goes twice in one call.",
}


def in_words(destination: Destination) -> dict[str, str]:
    contract, policy = destination.provider.contract, destination.policy
    group = destination.settings.get("group_field")
    alike = f"the same {group}" if group else "the same key"
    return {
        "Calls": f"Each {contract.operation} call takes up to {plural(contract.max_entries, 'record')} and "
        f"{_size(contract.max_bytes)}. A record over {_size(contract.max_entry_bytes)} is invalid, and is not sent.",
        "Results": MATCHING.get(contract.matching, f"Results are matched by {contract.matching}."),
        "Retries": "Only records that failed and may work later are sent again, for "
        f"{plural(policy.max_attempts, 'attempt')} in all. A broken destination is held, and costs no attempt.",
        "Order": f"Records with {alike} go in order. A failure holds back the later ones of its group."
        if contract.ordered
        else "Records may arrive in any order.",
        "Unknowns": unknowns_in_words(destination),
        "Receipts": "The consumer reports what it finished. No receipt by the deadline is an open failure."
        if policy.receipts
        else "Succeeded means that the destination accepted the record. Nothing is known of its consumer.",
    }


def _size(count: int) -> str:
    for unit, size in (("MiB", 2**20), ("KiB", 2**10)):
        if count % size == 0:
            return f"{count // size:,} {unit}"
    return plural(count, "byte")
