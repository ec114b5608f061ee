"""`python -m batchops.exit_with_parent MODULE ARGUMENTS` runs a module, and stops it when standard input closes.

The supervisor holds the other end of that pipe, so its children end with it even when it is killed.
"""

import os
import runpy
import signal
import sys
import threading
import time

# How long a child may take to finish its work once it has been asked to stop: more than any call can last.
GRACE = 700


def _stop_when_orphaned() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_orphaned, name="exit-with-parent", daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
