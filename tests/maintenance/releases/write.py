"""Dumps a small ledger as this release writes it, for later releases to open: `make release-ledger`."""

import os
import tempfile
from importlib.metadata import version
from pathlib import Path

import django
from django.core.management import call_command
from django.db import connection

from batchops import environment


def main():
    with tempfile.TemporaryDirectory() as home:
        environment.replace(environment.isolated(home))
        os.environ["DJANGO_SETTINGS_MODULE"] = "batchops.settings"
        django.setup()
        call_command("migrate", verbosity=0)

        from tests.maintenance.releases.contents import fill

        fill()
        path = Path(__file__).with_name(f"{version('batchops')}.sql")
        path.write_bytes("".join(f"{line}\n" for line in connection.connection.iterdump()).encode())
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
