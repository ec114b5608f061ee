"""An environment that can reach no real installation and no real AWS account."""

import os

_OURS = ("AWS_", "BATCHOPS_", "CELERY_", "DATABASE_URL", "DJANGO_", "GUNICORN_", "PGHOST", "PGSERVICE", "REDIS_URL")


def isolated(home):
    return {name: value for name, value in os.environ.items() if not name.startswith(_OURS)} | {
        "BATCHOPS_HOME": str(home),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
    }
