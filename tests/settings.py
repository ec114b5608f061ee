"""The product's settings, kept away from any real installation and any real AWS account."""

import atexit
import os
import shutil
import tempfile

from batchops import environment
from tests.support.environment import isolated

HOME = tempfile.mkdtemp(prefix="batchops-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)

TEST_DATABASE = os.environ.get("TEST_DATABASE") or "sqlite"
if TEST_DATABASE not in ("sqlite", "postgresql"):
    raise SystemExit("TEST_DATABASE must be sqlite or postgresql.")

_environment = isolated(HOME) | {"DJANGO_SETTINGS_MODULE": __name__}
if TEST_DATABASE == "postgresql":
    # This leads nowhere until conftest.py has started a server.
    _environment["DATABASE_URL"] = f"postgresql:///{HOME}/ledger"
environment.replace(_environment)

from batchops.settings import *  # noqa: E402, F403

if TEST_DATABASE == "sqlite":
    # A file, so that threads and child processes can share the test database.
    DATABASES["default"]["TEST"] = {"NAME": f"{HOME}/ledger.sqlite3"}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
