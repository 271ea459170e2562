"""A real filesystem of a few megabytes, mounted in a namespace of its own."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest


class SmallDisk:
    def __init__(self, mount, holder):
        self.prefix = ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials"]
        self.root = mount / "dataset"  # for a command with that prefix
        self.seen = Path(f"/proc/{holder}/root{self.root}")  # the same folder, for us
        self._filler = self.seen.with_name("filler")

    def leave(self, megabytes):
        """Fills it, as another program would."""
        with self._filler.open("ab", buffering=0) as filler:
            while (excess := shutil.disk_usage(self.seen.parent).free - int(megabytes * 1e6)) > 0:
                try:
                    filler.write(bytes(excess))
                except OSError:
                    break

    def free(self):
        os.truncate(self._filler, 0)


@contextmanager
def small_disk(mount, megabytes):
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("needs Linux's unshare and nsenter, to mount a small filesystem")
    mount.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && echo mounted && read _'
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["unshare", "-rm", "sh", "-c", script, mount], text=True, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"this system forbids a private mount: {holder.stderr.read()}")
        yield SmallDisk(mount, holder.pid)
