"""A stand-in for every built-in kind of destination, on loopback, for the demo, the tests and the benchmarks.

It speaks each provider's wire protocol to the real client, enforces its limits, and remembers what it accepted.

    with Sandbox() as sandbox:      # On a thread. Sandbox.process() runs apart, and Sandbox.at(url) joins one.
        settings = sandbox.settings("sqs", "orders")
        sandbox.rule("permanent", contains='"XX"', code="InvalidParameterValue", message="No such country.")
        sandbox.rule("drop", times=1)
        ...
        sandbox.accepted("orders")  # Bodies, in order.

A target exists as soon as it is named, unless its name starts with "missing". Names are shared between kinds.
`ledger.sandbox.faults` lists the faults. A body can also ask for one, by holding `marker("drop")`.
"""

from ledger.sandbox.control import Sandbox
from ledger.sandbox.faults import marker

__all__ = ["Sandbox", "marker"]
