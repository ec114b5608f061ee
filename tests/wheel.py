"""`python -m tests.wheel` builds a wheel, installs it outside the checkout, and tries it alone and in a host project.

It downloads packages, and so is a step of `.ci/run` and not a test.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.host import assert_untouched, make_shop
from tests.support.installation import ROOT, Installation
from tests.support.visitor import Visitor


def install(folder):
    pip, quiet = [sys.executable, "-m", "pip"], ["--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", *quiet, "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pinned = ["--no-compile", "--constraint", ROOT / "requirements.txt"]
    wheel = next(folder.glob("batchops-*.whl"))
    subprocess.run([*pip, "--python", folder / "venv/bin/python", "install", *quiet, *pinned, wheel], check=True)
    return folder / "venv/bin/batchops"


def visit(demo):
    """Fetches the Overview, and every page and file that it refers to."""
    visitor = Visitor(demo.url)
    assert visitor.log_in("admin", demo.passwords["admin"])
    paths = set(re.findall(r'(?:href|src)="(/[^"?#]*)', visitor.open("/")))
    assert {".css", ".js", ""} <= {Path(path).suffix for path in paths}, paths
    for path in paths:
        assert visitor.open(path), path
    return len(paths)


def main():
    with tempfile.TemporaryDirectory() as folder, Installation(folder, PYTHONPATH="") as installation:
        installation.program = [install(Path(folder))]
        demo = installation.up("demo")
        try:
            count = visit(demo)
            assert demo.stop() == 0
        except Exception:
            print(demo.log)
            raise
        shop = make_shop(Installation(Path(folder) / "shop", PYTHONPATH=""), Path(folder) / "venv/bin/python")
        assert_untouched(shop)
        shop.run("test")
    print(f"The wheel's demo served {count} pages and files, and the shop example passed its tests.")


if __name__ == "__main__":
    main()
