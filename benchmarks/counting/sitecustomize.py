"""With this folder on PYTHONPATH, every process adds a byte to the file QUERY_LOG for each query."""

import os

from django.db.backends.signals import connection_created
from django.dispatch import receiver

_log = os.open(os.environ["QUERY_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def count(execute, *arguments):
    os.write(_log, b".")
    return execute(*arguments)


@receiver(connection_created)
def start_counting(connection, **_):
    if count not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, count)
