"""Connects the live page to the capture loop, as one more display and one more source of keys."""

from __future__ import annotations

import math
import secrets
import socket
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from recorder.capture.commands import Command, Tap
from recorder.capture.events import Event, Finished, Status
from recorder.capture.inputs import Keys
from recorder.capture.takes.fate import fate_of
from recorder.journal.reports import Notice
from recorder.meta.profile.controls import Action
from recorder.teleop.dashboard.banner import banner_for
from recorder.teleop.dashboard.notices import SHOWN_FOR_S, RecentNotices
from recorder.teleop.lines import event_text

TIMEOUT_S = 5.0  # after this long, a viewer counts as gone, and a tap on its last view is refused
ANSWER_WAIT_S = 600.0  # a question waits this long for a viewer who has gone
_BUTTONS = {Action.START_OR_SAVE: "Start", Action.UNDO: "Undo"}


class OperatorPanel(Keys):
    """The server's thread calls `view` and `tap`. The capture loop calls the rest, and never waits for it."""

    def __init__(self) -> None:
        self.latest: Status | None = None
        self.finished: Finished | None = None
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_reader.setblocking(False)
        self._wake_writer.setblocking(False)
        self.pollable = self._wake_reader.fileno()
        self._run = f"{secrets.token_hex(4)} "  # the next run makes the same offers, about other takes
        self._taps: deque[tuple[Tap, float]] = deque(maxlen=32)
        self._notices = RecentNotices()
        self._status_at = self._viewed_at = -math.inf

    def close(self) -> None:
        self._wake_reader.close()
        self._wake_writer.close()

    def event(self, event: Event) -> None:
        self._notices.event(event)
        if isinstance(event, Finished):
            self.finished = event

    def status(self, status: Status) -> None:
        self.latest, self._status_at = status, time.monotonic()

    @property
    def can_ask(self) -> bool:
        is_asking = self.latest is not None and self.latest.state == "asking"
        return time.monotonic() - self._viewed_at < (ANSWER_WAIT_S if is_asking else TIMEOUT_S)

    def read(self, now_ns: int) -> list[Tap]:
        with suppress(BlockingIOError):
            self._wake_reader.recv(4096)
        taps = [self._taps.popleft() for _ in range(len(self._taps))]
        return [
            tap if 0 <= time.monotonic() - seen_at < TIMEOUT_S else replace(tap, offer=None) for tap, seen_at in taps
        ]

    def tap(self, command: Command, offer: str, seen_at: float) -> Future[bool]:
        """`offer` and `seen_at` are from the view that the user saw. The result tells whether the recorder acted."""
        self._viewed_at = time.monotonic()
        tap = Tap(command, offer.removeprefix(self._run) if offer.startswith(self._run) else None)
        self._taps.append((tap, seen_at))
        with suppress(BlockingIOError):
            self._wake_writer.send(b"!")
        return tap.outcome

    def view(self) -> dict[str, Any] | None:
        """Returns None if the capture loop has sent no recent status."""
        now = self._viewed_at = time.monotonic()
        finished, at, status = self.finished, self._status_at, self.latest  # in this order, so none is too new
        if status is None or (now - at > TIMEOUT_S and not finished):
            return None
        # The fate replaces notices about verdicts. A stream's trouble is in the banner too, so it comes last,
        # after the warnings about a stored take, which can be undone only until the next one.
        notices = [notice for notice in reversed(self._notices.current()) if notice.about != "verdict"]
        notices.sort(key=lambda notice: (bool(notice.stream and not notice.take), -SHOWN_FOR_S[notice.event]))
        if status.next_task:
            notices.insert(0, Notice(event="info", message=f"For the next take: {status.next_task}"))
        return asdict(status) | {
            "at": at,
            "keys": None,
            "offers": {action.value: self._run + offer for action, offer in status.offers.items()},
            "sign": asdict(banner_for(replace(status, keys=_BUTTONS))),
            "fate": status.last_take and fate_of(status.last_take)._asdict(),
            "notices": [{"level": notice.event, "text": event_text(notice)} for notice in notices],
            "summary": finished and event_text(finished).removeprefix("Finished: "),
        }
