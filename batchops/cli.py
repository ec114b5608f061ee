"""The `batchops` program, which is also `python manage.py`."""

import os
import sys


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "batchops.settings")
    from django.core.management import execute_from_command_line

    execute_from_command_line(sys.argv)
