"""An upload's bytes, written to the database a chunk at a time and read back as a file."""

import hashlib
import io
from functools import partial
from itertools import count
from typing import IO, Any, BinaryIO

from ledger.db.write_lock import yielding_lock
from ledger.errors import Problem
from ledger.models import Chunk, Upload

CHUNK_BYTES = 2**20
DROP_STEP = 16  # Chunks.
GONE = "This upload is no longer kept. Upload the file again."


def write(upload: Upload, stream: IO[bytes]) -> str:
    """Returns the SHA-256 of the bytes."""
    digest = hashlib.sha256()
    for number, data in zip(count(), iter(partial(stream.read, CHUNK_BYTES), b"")):
        digest.update(data)
        with yielding_lock():
            Chunk.objects.create(upload=upload, number=number, data=data)
    return digest.hexdigest()


def read(upload: Upload) -> BinaryIO:
    return io.BufferedReader(_Stored(upload), 2**16)


def drop_some(upload: Upload) -> bool:
    """Returns whether there were any left."""
    if ids := list(Chunk.objects.filter(upload=upload).values_list("id", flat=True)[:DROP_STEP]):
        with yielding_lock():
            Chunk.objects.filter(id__in=ids).delete()
    return bool(ids)


class _Stored(io.RawIOBase):
    """Holds one chunk, and nothing open in the database, so that it can wait between turns and change threads."""

    def __init__(self, upload: Upload) -> None:
        self.upload, self.at = upload, 0
        self.number, self.data = -1, memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.at = max(0, offset + (0, self.at, self.upload.size)[whence])
        return self.at

    def readinto(self, buffer: Any) -> int:
        if self.at >= self.upload.size:
            return 0
        number, offset = divmod(self.at, CHUNK_BYTES)
        if number != self.number:
            data = Chunk.objects.filter(upload=self.upload, number=number).values_list("data", flat=True).first()
            if data is None:
                raise Problem(GONE)
            self.number, self.data = number, memoryview(data)
        part = self.data[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self.at += len(part)
        return len(part)
