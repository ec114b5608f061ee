"""Makes a source's calls on a pool of threads that touch no database."""

from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.utils import timezone
from msgspec.structs import replace

from ledger.models import Source
from ledger.providers.base import Result, TargetError
from ledger.sources.acknowledging import Answer, Waiting
from ledger.sources.sqs_reader import MOST_ENTRIES, QueueMessage, reader_for

WAIT = 1  # Seconds. A long poll of any length asks all of SQS's servers, and a short one lets a stop be quick.
GATHER = 0.025  # Seconds to wait for more replies after the first.


@dataclass
class Poll:
    began: datetime
    messages: Sequence[QueueMessage] = ()
    failure: Result | None = None


@dataclass
class Answers:
    polls: list[Poll] = field(default_factory=list)
    deletes: list[Answer] = field(default_factory=list)
    extensions: list[Answer] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.polls or self.deletes or self.extensions)


class Calls:
    def __init__(self, concurrency: int) -> None:
        self.pool = futures.ThreadPoolExecutor(2 * concurrency, "source")
        self.receiving: dict[
            futures.Future[Poll], int
        ] = {}  # Each receive, with the number of messages that it asked for.
        self.deleting: list[futures.Future[list[Answer]]] = []
        self.extending: list[futures.Future[list[Answer]]] = []

    def __bool__(self) -> bool:
        return bool(self.receiving or self.deleting or self.extending)

    def receive(self, source: Source, most: int) -> None:
        self.receiving[self.pool.submit(_receive, source, most)] = most

    def delete(self, source: Source, messages: Sequence[Waiting]) -> None:
        for start in range(0, len(messages), MOST_ENTRIES):
            self.deleting.append(self.pool.submit(_delete, source, messages[start : start + MOST_ENTRIES]))

    def extend(self, source: Source, spans: Sequence[tuple[Waiting, int]]) -> None:
        for start in range(0, len(spans), MOST_ENTRIES):
            self.extending.append(self.pool.submit(_extend, source, spans[start : start + MOST_ENTRIES]))

    def collect(self, wait: float) -> Answers:
        """Waits for a reply, then a little for more: a transaction costs much the same for many as for one."""
        running: list[futures.Future[object]] = [*self.receiving, *self.deleting, *self.extending]  # type: ignore[list-item]
        answers = Answers()
        if futures.wait(running, wait, futures.FIRST_COMPLETED).done:
            futures.wait(running, GATHER)
        for poll in [poll for poll in self.receiving if poll.done()]:
            del self.receiving[poll]
            answers.polls.append(poll.result())
        for calls, answered in ((self.deleting, answers.deletes), (self.extending, answers.extensions)):
            for call in [call for call in calls if call.done()]:
                calls.remove(call)
                answered += call.result()
        return answers


def _receive(source: Source, most: int) -> Poll:
    began = timezone.now()
    try:
        return Poll(began, reader_for(source).receive(most, source.visibility, WAIT))
    except TargetError as error:
        return Poll(began, failure=error.result)


def _delete(source: Source, messages: Sequence[Waiting]) -> list[Answer]:
    return list(zip(messages, reader_for(source).delete([message.handle for message in messages]), strict=True))


def _extend(source: Source, spans: Sequence[tuple[Waiting, int]]) -> list[Answer]:
    began = timezone.now()
    results = reader_for(source).extend([(message.handle, span) for message, span in spans])
    asked = [replace(message, visible_at=began + timedelta(seconds=span)) for message, span in spans]
    return list(zip(asked, results, strict=True))
