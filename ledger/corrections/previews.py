"""The preview of many corrections. Each payload is rewritten and checked, so a large one takes minutes."""

from collections.abc import Iterable, Iterator

from ledger import actions
from ledger.models import Action
from ledger.roles import Actor
from ledger.transitions.verbs import CORRECT

Step = tuple[int, Iterable[actions.Item]]  # How many records or rows a step covers, and the items made of them.


class Previewing:
    def __init__(self, steps: Iterable[Step], actor: Actor, description: str) -> None:
        self.action = actions.begin_preview(CORRECT, actor, description)
        self.progress = self._work(steps, actor)  # Does a step at a time, and yields how many are done.

    def finish(self) -> Action:
        for _ in self.progress:
            pass
        return actions.end_preview(self.action)

    def _work(self, steps: Iterable[Step], actor: Actor) -> Iterator[int]:
        done = 0
        for count, items in steps:
            actions.add_items(self.action, actor, items)
            yield (done := done + count)
