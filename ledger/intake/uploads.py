"""An uploaded file: kept, previewed, and then taken in by a worker."""

import logging
import os
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import IO

from django.db import DatabaseError, InterfaceError, transaction
from django.db.models import Min, Q
from django.utils import timezone

from ledger.errors import Problem
from ledger.intake import chunks, files, imports, take
from ledger.intake.files import limits
from ledger.intake.files.text import ADVICE
from ledger.intake.rows import id_field_of
from ledger.models import Destination, Import, Upload
from ledger.roles import Actor
from ledger.text import storable

log = logging.getLogger(__name__)

TOO_LARGE = f"An upload may be at most {limits.in_mib(limits.UPLOAD_BYTES)}. Split the file, or use `batchops submit`."
PREVIEW_ROWS = 8
CHECKED_AT_ONCE = 16 * limits.MIB  # A file up to this size is checked whole for its preview.
KEPT_FOR = timedelta(hours=6)  # If nobody imports it.
LEASE = timedelta(seconds=15)

_machine = secrets.token_hex(8)
# Files that this process stopped reading when a turn ended. To open one again means reading up to the same row.
_paused: dict[int, Iterator[int]] = {}


@dataclass
class Preview:
    reading: files.Reading | None = None
    id_field: str = ""  # The one that will be used, where it is known.
    rows: int | None = None  # None if the file is too large to check now.
    first: list[take.Examined] = field(default_factory=list)
    problem: str = ""  # Why it cannot be imported like this.


def keep(destination: Destination, name: str, stream: IO[bytes], size: int, actor: Actor) -> Upload:
    actor.require("operator")
    if size > limits.UPLOAD_BYTES:
        raise Problem(TOO_LARGE)
    upload = Upload.objects.create(
        destination=destination, name=storable(name, 200), size=size, actor=actor.name, created_at=timezone.now()
    )
    upload.digest = chunks.write(upload, stream)
    upload.save(update_fields=["digest"])
    return upload


def preview(upload: Upload, id_field: str = "", encoding: str = "") -> Preview:
    destination, found = upload.destination, Preview()
    try:
        found.reading = reading = _read(upload, id_field, encoding)
        if upload.size <= CHECKED_AT_ONCE:
            found.rows = reading.count()
        rows = next(take.steps(islice(reading.rows(), PREVIEW_ROWS)), [])
        found.first = list(imports.rehearse(destination, rows, id_field))
        if not rows:
            raise Problem("The file holds no rows.")
        # Each JSON object has fields of its own, so the first one's decide nothing for the rest.
        if isinstance(reading, files.Table) or all(item.taken.code == "NoEventId" for item in found.first):
            try:
                found.id_field = id_field_of(reading.fields, id_field or destination.policy.id_field)
            except Problem as problem:
                found.problem = f"{str(problem).partition('. Name ')[0].rstrip('.')}. Choose the ID column below."
    except Problem as problem:
        found.problem = str(problem).replace(ADVICE, "Save it as UTF-8, or choose its encoding below.")
    return found


@transaction.atomic
def start(upload: Upload, actor: Actor, id_field: str = "", encoding: str = "") -> Import:
    """Asked twice, it gives the same import."""
    actor.require("operator")
    locked = Upload.objects.select_for_update().filter(pk=upload.pk).first()
    if locked and locked.imported:
        return locked.imported
    if not locked or not locked.digest:
        raise Problem(chunks.GONE)
    mark = imports.mark_of(locked.digest, id_field, encoding)
    locked.imported = imports.begin(locked.destination, locked.name, None, mark, actor)
    locked.id_field, locked.encoding = id_field, encoding
    locked.save()
    return locked.imported


def abandon(pk: int) -> None:
    Upload.objects.filter(pk=pk, imported=None).update(digest="", created_at=timezone.now() - KEPT_FOR)


def due() -> list[int]:
    """One for each import, which has two if the same file was uploaded again while it was loading."""
    loading = Upload.objects.filter(imported__status=Import.Status.LOADING)
    ids = [pk for _, pk in loading.values_list("imported").annotate(first=Min("id"))]
    for pk in _paused.copy().keys() - set(ids):
        _paused.pop(pk, None)
    return ids


def load(pk: int, keep_going: Callable[[], bool]) -> None:
    """The lease only saves effort: `imports.load` is what keeps two processes from taking a row twice."""
    me, steps = f"{_machine} {os.getpid()}", _paused.pop(pk, None)
    this = Upload.objects.filter(pk=pk, imported__status=Import.Status.LOADING)
    upload = this.filter(Q(holder__in=("", me)) | Q(lease_until__lt=timezone.now())).first()
    if not upload:
        return

    def renew() -> None:
        now = timezone.now()
        if upload.holder != me or not upload.lease_until or upload.lease_until < now + LEASE * 0.8:
            upload.holder, upload.lease_until = me, now + LEASE
            Upload.objects.filter(pk=pk).update(holder=me, lease_until=upload.lease_until)

    renew()
    for _ in (steps := steps or _steps(upload)):
        renew()
        if not keep_going():
            _paused[pk] = steps
            return
    if not this.exists():
        Upload.objects.filter(pk=pk).update(digest="")
        while chunks.drop_some(upload) and keep_going():
            pass


def tidy(seconds: float = 2) -> None:
    """Drops the bytes of uploads that are finished or abandoned."""
    cutoff, until = timezone.now() - KEPT_FOR, time.monotonic() + seconds
    idle = Upload.objects.exclude(imported__status=Import.Status.LOADING)
    for upload in idle.filter(Q(created_at__lte=cutoff) | Q(imported__isnull=False, chunks__isnull=False)).distinct():
        # Unless someone has just started it.
        if not Upload.objects.filter(pk=upload.pk, imported=upload.imported_id).update(digest=""):
            continue
        while chunks.drop_some(upload):
            if time.monotonic() > until:
                return
        if upload.created_at <= cutoff:
            upload.delete()


def _read(upload: Upload, id_field: str, encoding: str) -> files.Reading:
    return imports.read(upload.destination, partial(chunks.read, upload), upload.name, id_field, encoding)


def _steps(upload: Upload) -> Iterator[int]:
    loading = Import.objects.filter(pk=upload.imported_id or 0, status=Import.Status.LOADING)
    if not (imported := loading.first()):
        return
    try:
        reading = _read(upload, upload.id_field, upload.encoding)
        if imported.rows is None:
            imported.rows = imports.check(upload.destination, reading, upload.id_field)
            loading.update(rows=imported.rows, advanced_at=timezone.now())
        yield 0
        yield from imports.load(imported, reading, upload.id_field)
    except Problem as problem:
        loading.update(status=Import.Status.REFUSED, note=storable(problem))
    except (DatabaseError, InterfaceError):
        raise
    except Exception:  # Or it would be tried again, many times a second, for ever.
        log.exception("Could not read upload %s", upload.pk)
        loading.update(status=Import.Status.REFUSED, note="The file could not be read. The worker's log says why.")
