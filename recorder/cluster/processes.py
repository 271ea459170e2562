"""Runs each item of a job in a process of its own, so that a crash in a file's reader harms no other item."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from recorder.allocator import reuse_freed_memory
from recorder.cluster.job import Job

_TICK_S = 0.5


def run_in_order(
    job: Job, names: Sequence[str], workers: int, on_tick: Callable[[], None] = lambda: None
) -> Generator[tuple[str, str | None]]:
    """Yields each name once its work is over, and how its process failed, if it did. Later items go on meanwhile."""
    # A fork needs no imports, which take longer than a short take does. On macOS it is not safe.
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    waiting, running, statuses = deque(names), dict[str, BaseProcess](), dict[str, int]()
    due = 0.0
    try:
        for name in names:
            while True:
                for each, process in list(running.items()):
                    if process.exitcode is not None:
                        statuses[each] = process.exitcode
                        running.pop(each).close()
                while waiting and len(running) < workers:
                    process = context.Process(target=_work, args=(job, waiting[0]), daemon=True)
                    _start(process)
                    running[waiting.popleft()] = process
                if time.monotonic() > due:
                    due = time.monotonic() + _TICK_S
                    on_tick()
                if name in statuses:
                    break
                wait([process.sentinel for process in running.values()], _TICK_S)
            yield name, failure(statuses.pop(name))
    finally:
        for process in running.values():
            process.kill()
            process.join()


def _start(process: BaseProcess) -> None:
    """Python warns of a fork beside any thread. Arrow's and OpenCV's only wait, and a worker needs neither."""
    with warnings.catch_warnings():
        if threading.active_count() == 1:
            warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        process.start()


def failure(status: int) -> str | None:
    if status == -signal.SIGKILL:
        return f"was killed by signal {-status}, perhaps because memory ran out"
    return None if not status else f"was killed by signal {-status}" if status < 0 else "failed"


def _work(job: Job, name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    reuse_freed_memory()
    gc.freeze()  # a garbage collection would copy every page that is shared with the parent
    if sys.platform == "linux":
        with suppress(OSError):  # threads then take turns less often, and keep their data in the CPU's cache
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    for _ in job.work([name]):
        pass


def _end_with(parent: int) -> None:
    """A fork shares the parent's locks, so it must not outlive the parent."""
    while os.getppid() == parent:
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGKILL)
