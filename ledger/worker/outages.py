"""Lets background work outlast a database that is away."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, connection

log = logging.getLogger(__name__)

LOG_EVERY = 10  # Seconds.

_logged_at = 0.0


@contextmanager
def outlasting_outages() -> Iterator[None]:
    """Swallows the errors of an unreachable database, as the work is found again, and logs one now and then."""
    global _logged_at
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        connection.close()
        if time.monotonic() - _logged_at > LOG_EVERY:
            _logged_at = time.monotonic()
            log.warning("The database cannot be used: %s", error)
