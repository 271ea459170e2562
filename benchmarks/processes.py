"""Starts a program that prints JSON events, and measures it together with its children."""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from tests.support.components import PROJECT, python_of

Event = dict[str, Any]


class BenchmarkError(Exception):
    pass


class Usage(NamedTuple):
    megabytes: float  # PSS
    threads: int
    files: int


def peak(samples: Sequence[Usage]) -> Usage:
    return Usage._make(map(max, zip(*samples, strict=True)))


class Program:
    """Each event gains `at`, the monotonic time of its arrival."""

    def __init__(self, *command: object) -> None:
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.launched_at = time.monotonic()
        self.process = psutil.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd=PROJECT,
            env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(PROJECT / ".envs/hf")},
        )
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        tree = self._tree()
        for process in tree:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self.process.stdin.close()
        self._errors.close()

    def next(self, *names: str, timeout: float = 900) -> Event:
        """The next event with one of these names; those before it are dropped."""
        with suppress(queue.Empty):
            while event := self._events.get(timeout=timeout):
                if event["event"] == "error":
                    raise BenchmarkError(event["message"])
                if event["event"] == "warning":
                    print(f"warning: {event['message']}", file=sys.stderr)
                if event["event"] in names:
                    return event
        self._errors.seek(0)
        raise BenchmarkError(f"No {names[0]} event from {self.process.args}:\n{self._errors.read()[-2000:]}")

    def proceed(self, line: str = "") -> None:
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._tree())  # with children that have ended

    def usage(self) -> Usage:
        parts = [Usage(0, 0, 0)]
        for process in self._tree():
            with suppress(psutil.NoSuchProcess):
                parts.append(Usage(process.memory_full_info().pss / 1e6, process.num_threads(), process.num_fds()))
        return Usage._make(map(sum, zip(*parts, strict=True)))

    @contextmanager
    def watched(self, every_s: float = 0.25) -> Iterator[list[Usage]]:
        samples, done = [self.usage()], threading.Event()

        def watch() -> None:
            while not done.wait(every_s):
                samples.append(self.usage())

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield samples
        finally:
            done.set()
            watcher.join()

    def _tree(self) -> list[psutil.Process]:
        try:
            return [self.process, *self.process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def _read(self) -> None:
        try:
            with self.process.stdout as lines:
                for line in lines:
                    self._events.put(json.loads(line) | {"at": time.monotonic()})
        finally:
            self._events.put(None)


def recorder(*arguments: object) -> Program:
    return Program(Path(sys.executable).with_name("recorder"), *arguments, "--json")


def peer(module: str, *arguments: object, component: str | None = None) -> Program:
    """A module of benchmarks/peers, in a component's environment or in ours."""
    return Program(
        python_of(component) if component else sys.executable, "-m", f"benchmarks.peers.{module}", *arguments
    )
