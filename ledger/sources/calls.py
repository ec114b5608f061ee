"""Makes a source's calls on the event loop, away from the thread that uses the database."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import TypeVar

from django.utils import timezone
from msgspec.structs import replace

from ledger.models import Source
from ledger.providers.base import Result, TargetError
from ledger.providers.event_loop import Lanes
from ledger.sources.acknowledging import Answer, Waiting
from ledger.sources.sqs_reader import MOST_ENTRIES, QueueMessage, QueueReader, reader_for

WAIT = 1  # Seconds. A long poll of any length asks all of SQS's servers, and a short one lets a stop be quick.
GATHER = 0.003  # Seconds to wait for more replies after the first.

T = TypeVar("T")


@dataclass
class Poll:
    began: datetime
    messages: Sequence[QueueMessage] = ()
    failure: Result | None = None
    most: int = MOST_ENTRIES  # How many it asked for.


@dataclass
class Answers:
    polls: list[Poll] = field(default_factory=list)
    deletes: list[Answer] = field(default_factory=list)
    extensions: list[Answer] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.polls or self.deletes or self.extensions)


class Calls:
    """The calls that a source has under way."""

    def __init__(self, concurrency: int) -> None:
        self.receiving = 0  # Calls.
        self.expected = 0  # The most messages that those can bring.
        self._lanes = Lanes[Answers](2 * concurrency)

    def __bool__(self) -> bool:
        return bool(self._lanes.in_flight)

    @property
    def acknowledging(self) -> int:
        """How many calls are deleting or extending."""
        return self._lanes.in_flight - self.receiving

    def receive(self, source: Source, sizes: Sequence[int]) -> None:
        """Makes a call for at most each of `sizes` messages."""
        self.receiving += len(sizes)
        self.expected += sum(sizes)
        self._start(partial(_receive, reader_for(source), source.visibility), sizes)

    def delete(self, source: Source, messages: Sequence[Waiting]) -> None:
        self._start(partial(_delete, reader_for(source)), _batches(messages))

    def extend(self, source: Source, spans: Sequence[tuple[Waiting, int]]) -> None:
        self._start(partial(_extend, reader_for(source)), _batches(spans))

    def collect(self, wait: float) -> Answers:
        """Waits for a reply, then a little for more: a transaction costs much the same for many as for one."""
        if self._lanes.wait(1, wait):
            self._lanes.wait(self._lanes.in_flight, GATHER)
        answers = Answers()
        for each in self._lanes.collect():
            answers.polls += each.polls
            answers.deletes += each.deletes
            answers.extensions += each.extensions
        self.receiving -= len(answers.polls)
        self.expected -= sum(poll.most for poll in answers.polls)
        return answers

    def finish(self) -> None:
        self._lanes.wait(self._lanes.in_flight, None)

    def _start(self, call: Callable[[T], Awaitable[Answers]], arguments: Sequence[T]) -> None:
        self._lanes.start([partial(call, argument) for argument in arguments])


def _batches(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + MOST_ENTRIES] for start in range(0, len(items), MOST_ENTRIES)]


async def _receive(reader: QueueReader, visibility: int, most: int) -> Answers:
    poll = Poll(timezone.now(), most=most)
    try:
        poll.messages = await reader.receive(most, visibility, WAIT)
    except TargetError as error:
        poll.failure = error.result
    return Answers(polls=[poll])


async def _delete(reader: QueueReader, messages: Sequence[Waiting]) -> Answers:
    results = await reader.delete([message.handle for message in messages])
    return Answers(deletes=list(zip(messages, results, strict=True)))


async def _extend(reader: QueueReader, spans: Sequence[tuple[Waiting, int]]) -> Answers:
    began = timezone.now()
    results = await reader.extend([(message.handle, span) for message, span in spans])
    asked = [replace(message, visible_at=began + timedelta(seconds=span)) for message, span in spans]
    return Answers(extensions=list(zip(asked, results, strict=True)))
