"""Runs the installed `recorder` command."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

RECORDER = str(Path(sys.executable).with_name("recorder"))
TASK = "stack the blocks"


def run(*arguments, **options):
    """To its end. No command may ever show a traceback."""
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL, "timeout": 150} | options
    done = subprocess.run([RECORDER, *map(str, arguments)], **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def until(condition, what="the condition", timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(0.01)
    return result


class Recording:
    """`recorder record --json`, in a process group of its own that is killed on the way out."""

    running = set()

    def __init__(self, root, profile, *flags, env=None, prefix=(), arguments=None):
        arguments = arguments or ["record", root, "--profile", profile, "--task", TASK, *flags]
        self.events = []
        self._taken = set()
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*prefix, RECORDER, *map(str, arguments), "--json"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
            env=os.environ | (env or {}),
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        self.running.add(self)
        return self

    def __exit__(self, *_):
        self.running.discard(self)
        self.kill()
        self._errors.close()

    def next(self, event, containing="", timeout=60, **fields):
        """The first such event that has not been returned before."""

        def found():
            running = self._reader.is_alive()
            for number, seen in enumerate(list(self.events)):
                matches = seen.items() >= {"event": event, **fields}.items() and containing in seen.get("message", "")
                if matches and number not in self._taken:
                    self._taken.add(number)
                    return seen
            assert running, f"it ended before {event}: {self.events[-3:]} {self.stderr()}"
            return None

        return until(found, lambda: f"{event} {containing} {fields} after {self.events[-5:]}", timeout)

    def all(self, *events):
        return [seen for seen in self.events if seen["event"] in events]

    def pause_builder(self):
        for child in psutil.Process(self.process.pid).children():
            child.suspend()

    def stderr(self):
        self._errors.seek(0)
        return self._errors.read()

    def wait(self):
        status = self.process.wait(60)
        self._reader.join()
        assert "Traceback" not in self.stderr(), self.stderr()
        return status

    def stop(self, how=signal.SIGINT):
        """Returns the exit status."""
        os.killpg(self.process.pid, how)
        return self.wait()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._reader.join()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.events.append(json.loads(line))
