"""The product's settings, kept away from any real installation and any real AWS account."""

import atexit
import os
import shutil
import tempfile

HOME = tempfile.mkdtemp(prefix="batchops-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)

for name in list(os.environ):
    if name.startswith(("AWS_", "BATCHOPS_", "DATABASE_URL", "REDIS_URL")):
        del os.environ[name]
os.environ |= {
    "BATCHOPS_HOME": HOME,
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}

from batchops.settings import *  # noqa: E402, F403

# A file, so that threads and child processes can share the test database.
DATABASES["default"]["TEST"] = {"NAME": f"{HOME}/ledger.sqlite3"}  # noqa: F405
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
