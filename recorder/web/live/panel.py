"""Connects the live page to the capture loop, as one more display and one more source of keys."""

from __future__ import annotations

import math
import socket
import time
from collections import deque
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from recorder.capture.commands import Command
from recorder.capture.events import Event, Finished, Started, Status, Stopped
from recorder.capture.inputs import Keys
from recorder.meta.profile.controls import Action
from recorder.teleop.dashboard.banner import banner_for
from recorder.teleop.dashboard.notices import SHOWN_FOR_S, RecentNotices
from recorder.teleop.lines import event_text

DOUBLE_TAP_S = 0.7
TIMEOUT_S = 5.0  # after this long, a viewer counts as gone, and a press based on its last view is rejected
_BUTTONS = {Action.START_OR_SAVE: "Start", Action.UNDO: "Undo"}


class OperatorPanel(Keys):
    """The server's thread calls `view` and `press`. The capture loop calls the rest, and never takes a lock."""

    def __init__(self) -> None:
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_reader.setblocking(False)
        self._wake_writer.setblocking(False)
        self.pollable = self._wake_reader.fileno()
        self._presses: deque[tuple[Command, float]] = deque(maxlen=32)
        self._tapped_at: dict[Action, float] = {}
        self._status: tuple[float, Status] | None = None
        self._notices = RecentNotices()
        self._finished: Finished | None = None
        self._changed_at = time.monotonic()  # when the buttons last changed their meaning
        self._viewed_at = -math.inf

    def close(self) -> None:
        self._wake_reader.close()
        self._wake_writer.close()

    def event(self, event: Event) -> None:
        self._notices.event(event)
        if isinstance(event, Started | Stopped):
            self._changed_at = time.monotonic()
        elif isinstance(event, Finished):
            self._finished = event

    def status(self, status: Status) -> None:
        now = time.monotonic()
        if self._status and self._status[1].state != status.state:
            self._changed_at = now
        self._status = now, status

    @property
    def can_ask(self) -> bool:
        return time.monotonic() - self._viewed_at < TIMEOUT_S

    def read(self, now_ns: int) -> list[Command]:
        """Returns one press at a time, because each press may make the next one out of date."""
        with suppress(BlockingIOError):
            self._wake_reader.recv(1)
        if not self._presses:
            return []
        command, seen_at = self._presses.popleft()
        return [command] if self._is_current(command, seen_at) else []

    def press(self, command: Command, seen_at: float) -> bool:
        """`seen_at` is the `at` of the view that the user saw. Returns False if the state has changed since then."""
        if not self._is_current(command, seen_at):
            return False
        if isinstance(command, Action):
            before, self._tapped_at[command] = self._tapped_at.get(command, -math.inf), time.monotonic()
            if self._tapped_at[command] - before < DOUBLE_TAP_S:
                return True
        self._presses.append((command, seen_at))
        with suppress(BlockingIOError):
            self._wake_writer.send(b"!")
        return True

    def view(self) -> dict[str, Any] | None:
        """Returns None if the capture loop has sent no recent status."""
        now = self._viewed_at = time.monotonic()
        if self._status is None or now - self._status[0] > TIMEOUT_S:
            return None
        at, status = self._status
        notices = sorted(self._notices.current(), key=lambda notice: SHOWN_FOR_S[notice.event])  # most severe last
        notices = notices[max(0, sum(notice.event == "info" for notice in notices) - 1) :]  # keep only the newest info
        return asdict(status) | {
            "at": at,
            "keys": None,
            "sign": asdict(banner_for(replace(status, keys=_BUTTONS))),
            "notices": [{"level": notice.event, "text": event_text(notice)} for notice in notices[:-4:-1]],
            "summary": self._finished and event_text(self._finished).removeprefix("Finished: "),
        }

    def _is_current(self, command: Command, seen_at: float) -> bool:
        recent = 0 <= time.monotonic() - seen_at < TIMEOUT_S
        return recent and (seen_at >= self._changed_at or not isinstance(command, Action))
