"""The least project that can enqueue: its own user model, and `ledger`."""

import environ

SECRET_KEY = "only-an-example"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "accounts", "ledger"]
AUTH_USER_MODEL = "accounts.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

DATABASES = {"default": environ.Env.db_url_config(environ.Env().str("DATABASE_URL", "") or "sqlite:///shop.sqlite3")}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL",
    }
