"""Keeps the overlays of the live page. A process at the lowest priority makes them, so capture reads no dataset."""

from __future__ import annotations

import base64
import json
import os
import secrets
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import recorder
from recorder.capture.events import Status

_MOST_TASKS = 32
_TIMEOUT_S = 120


@dataclass
class Overlay:
    first_count: int  # the task's episodes when it was first asked for
    doublings: int = -1  # of the episodes added since then, when it was last made
    version: str | None = None  # None while there is no image
    jpegs: dict[str, bytes] = field(default_factory=dict)


class Overlays:
    def __init__(self) -> None:
        self._by_task: dict[str, Overlay] = {}
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def of(self, status: Status) -> Overlay | None:
        """The next task's overlay as it is now. Between takes it is remade after 1, 2, 4, ... new episodes."""
        if status.state != "idle":
            return None
        count = next((task.episodes for task in status.tasks if task.is_next), status.episodes)
        overlay = self._by_task.setdefault(status.task, Overlay(count))
        if len(self._by_task) > _MOST_TASKS:
            del self._by_task[next(iter(self._by_task))]
        doublings = (count - overlay.first_count).bit_length()
        if count and doublings != overlay.doublings and not (self._thread and self._thread.is_alive()):
            overlay.doublings = doublings
            self._thread = threading.Thread(target=self._make, args=[overlay, status], name="overlay", daemon=True)
            self._thread.start()
        return overlay

    def close(self) -> None:
        if self._process:
            self._process.kill()

    def _make(self, overlay: Overlay, status: Status) -> None:
        """If that fails, the overlay stays as it was."""
        command, pipe = [sys.executable, "-m", "recorder.web.live.usual_start"], subprocess.PIPE
        request, package_home = {"root": status.root, "task": status.task}, Path(recorder.__file__).parents[1]
        with (
            suppress(OSError, ValueError, subprocess.TimeoutExpired),
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=package_home) as process,
        ):
            self._process = process
            try:
                os.setpriority(os.PRIO_PROCESS, process.pid, 19)
                made = json.loads(process.communicate(json.dumps(request).encode(), _TIMEOUT_S)[0])
            finally:
                process.kill()
            overlay.jpegs = {camera: base64.b64decode(text) for camera, text in made.items()}
            overlay.version = secrets.token_hex(4) if made else None
