"""A disk that can be made full without filling the machine's."""

import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress

from tests.support.waiting import wait_until


class Disk:
    """A tmpfs over `folder` where mounting is allowed. Elsewhere, a limit on file size stands in for it."""

    def __init__(self, folder, size):
        self.folder, self.size = folder, size

    def __enter__(self):
        self.folder.mkdir(exist_ok=True, mode=0o700)
        self.mounted = self._mount(f"size={self.size},mode=700", "-t", "tmpfs", "tmpfs")
        return self

    def __exit__(self, *error):
        if self.mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)

    @contextmanager
    def full(self, writers):
        """`writers` are the IDs of the processes that write to it."""
        if self.mounted:
            # It cannot shrink below what it holds, which may grow between the two calls.
            wait_until(lambda: self._mount(f"remount,size={shutil.disk_usage(self.folder).used + 65536}"), every=0)
        else:
            _limit(writers(), 0)
        try:
            yield
        finally:
            if self.mounted:
                wait_until(lambda: self._mount(f"remount,size={self.size}"))
            else:
                _limit(writers(), resource.getrlimit(resource.RLIMIT_FSIZE)[0])

    def _mount(self, options, *source):
        return subprocess.run(["mount", "-o", options, *source, self.folder], capture_output=True).returncode == 0


def _limit(pids, size):
    for pid in pids:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
