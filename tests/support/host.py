"""docs/examples/shop as a host project, and the proof that installing `ledger` changes nothing of its own."""

import json
import shutil
import sys
from pathlib import Path

from tests.support.installation import ROOT

# Under names that BatchOps has a use for too.
OWN_FILES = {
    "accounts/templatetags/components.py": (
        "from django import template\nregister = template.Library()\nregister.simple_tag(lambda: 'new', name='badge')"
    ),
    "accounts/templates/base.html": "{% load components %}Shop {% badge %}{% block main %}{% endblock %}",
    "accounts/templates/account/login.html": '{% extends "base.html" %}{% block main %} log in{% endblock %}',
    "accounts/static/app.css": "",
}


def make_shop(installation, python=sys.executable):
    """Turns an installation into the shop, run by its own manage.py."""
    shutil.copytree(ROOT / "docs/examples/shop", installation.folder, dirs_exist_ok=True)
    installation.program = [python, "manage.py"]
    installation.environment["DJANGO_SETTINGS_MODULE"] = "shop.settings"
    installation.run("makemigrations", "accounts")
    return installation


def assert_untouched(shop):
    """Compares the shop without `ledger`, with it last among the apps, and with it first."""
    for name, text in OWN_FILES.items():
        (shop.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shop.folder / name).write_text(text)
    shutil.copy(Path(__file__).with_name("host_state.py"), shop.folder)
    program, shop.program = shop.program, [shop.program[0], "host_state.py"]
    alone, *hosting = (json.loads(shop.run(place).stdout) for place in ("absent", "last", "first"))
    shop.program = program
    assert alone["page"] == "Shop new log in"
    for state in hosting:
        changed = {name: (alone[name], value) for name, value in state.items() if value != alone[name]}
        assert not changed, json.dumps(changed)
