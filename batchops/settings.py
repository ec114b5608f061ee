"""Settings come from the environment; docs/settings.md lists them."""

from pathlib import Path

import environ

from batchops import home

env = environ.FileAwareEnv()

BATCHOPS_HOME = Path(env.str("BATCHOPS_HOME", "") or "~/.local/share/batchops").expanduser().absolute()
REDIS_URL: str = env.str("REDIS_URL", "")

SECRET_KEY = env.str("BATCHOPS_SECRET_KEY", "") or home.secret_key(BATCHOPS_HOME)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]

if env.str("DATABASE_URL", ""):
    DATABASES = {"default": env.db("DATABASE_URL")}
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 10)
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": home.private_file(BATCHOPS_HOME, "ledger.sqlite3"),
            "OPTIONS": {
                "transaction_mode": "IMMEDIATE",
                "timeout": 30,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-16000",
            },
        }
    }
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "ledger",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
]

ROOT_URLCONF = "batchops.urls"
USE_I18N = False
USE_TZ = True
TIME_ZONE = env.str("BATCHOPS_TIME_ZONE", "UTC")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": env.str("BATCHOPS_LOG_LEVEL", "WARNING")},
}
