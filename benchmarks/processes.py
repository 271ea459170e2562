"""Starts programs and measures them: a command to its end, or one that prints JSON events as it runs."""

import ctypes
import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psutil

from benchmarks.peers.protocol import peak_megabytes
from tests.support.command import RECORDER
from tests.support.components import PROJECT, python_of

Event = dict[str, Any]
LEROBOT = "lerobot-0.7.1"
_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(PROJECT / ".envs/hf")}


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

    def __init__(self, *command: object, env: Mapping[str, str] = {}) -> None:
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.launched_at = time.monotonic()
        self.process = psutil.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            cwd=PROJECT,
            env=os.environ | _OFFLINE | env,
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

    def next(self, *names: str, timeout: float = 400) -> Event:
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

    def ask(self, **request: object) -> Event:
        """Of a peer."""
        self.process.stdin.write(f"{json.dumps(request, default=str)}\n".encode())
        self.process.stdin.flush()
        return self.next("done")

    def cpu_seconds(self) -> float:
        """With children that have ended, which alone are counted in ticks of 10 ms."""
        return sum(_cpu_clock(process.pid) + sum(process.cpu_times()[2:4]) for process in self._tree())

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


def _cpu_clock(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise psutil.NoSuchProcess(pid)
    return time.clock_gettime(clock.value)


def recorder(*arguments: object) -> Program:
    return Program(RECORDER, *arguments, "--json")


def peer(module: str, *arguments: object, component: str | None = None, env: Mapping[str, str] = {}) -> Program:
    """A module of benchmarks/peers, in a component's environment or in ours."""
    python = python_of(component) if component else sys.executable
    return Program(python, "-m", f"benchmarks.peers.{module}", *arguments, env=env)


class Finished(NamedTuple):
    cpu_s: float
    megabytes: float  # resident, at the peak
    printed: str


def run_to_end(*command: object, env: Mapping[str, str] = {}) -> Finished:
    words, megabytes = list(map(str, command)), 0.0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(words, stdout=output, stderr=errors, cwd=PROJECT, env=os.environ | _OFFLINE | env) as it:
            while not (ended := os.wait4(it.pid, os.WNOHANG))[0]:
                megabytes = max(megabytes, peak_megabytes(it.pid))
                time.sleep(0.02)
        output.seek(0)
        errors.seek(0)
        _, status, usage = ended
        if status:
            raise BenchmarkError(f"{words} failed:\n{(output.read() + errors.read())[-2000:]}")
        return Finished(usage.ru_utime + usage.ru_stime, megabytes, output.read())
