from batchops.settings import *  # noqa: F403
from shop import settings as shop

BATCHOPS_HOSTED = True
DATABASES = {"default": shop.DATABASES["default"] | {"ATOMIC_REQUESTS": False, "CONN_MAX_AGE": 600}}
AUTH_USER_MODEL = shop.AUTH_USER_MODEL
INSTALLED_APPS += ["accounts"]  # noqa: F405
