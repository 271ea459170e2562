"""Undoes the real-time priority that SVT-AV1 takes when it runs as root.

It gives SCHED_FIFO 99 to the thread that opens it and to its own threads, and later threads and processes inherit
that. Encoding would then come before capture, and before the robot's control loop.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import get_native_id


@contextmanager
def keeping_priority() -> Iterator[None]:
    """Wrap the call that opens an encoder. This thread and the new ones end with the priority that this one had."""
    if sys.platform != "linux" or os.geteuid():
        yield
        return
    before, others = _priority(), _threads() - {get_native_id()}
    try:
        yield
    finally:
        if _priority() != before:
            for thread in _threads() - others:
                with suppress(ProcessLookupError):
                    os.sched_setscheduler(thread, *before)


if sys.platform == "linux":

    def _priority() -> tuple[int, os.sched_param]:
        return os.sched_getscheduler(0), os.sched_getparam(0)

    def _threads() -> set[int]:
        return {int(task.name) for task in Path("/proc/self/task").iterdir()}
