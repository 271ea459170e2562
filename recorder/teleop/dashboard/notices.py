"""Keeps the notices that have not expired or been resolved."""

from __future__ import annotations

import time

from recorder.capture.events import CANNOT_START, Event, Ready, Started, Stopped
from recorder.journal.reports import Notice, Undone

SHOWN_FOR_S = {"info": 8.0, "warning": 30.0, "error": 120.0}
RECENT_NOTICES = 20


def _outdates(event: Event, old: Notice) -> bool:
    """Whether `event` resolves or repeats the `old` notice. Resolved notices would crowd out new ones."""
    if isinstance(event, Notice):
        is_back = event.event == "info" and event.stream is not None and event.stream == old.stream
        return (
            old == event
            or (is_back and not old.take and not old.about)
            or (old.about is not None and old.about == event.about)
        )
    if old.about:
        return isinstance(event, Stopped) or (isinstance(event, Started) and old.about == "command")
    if isinstance(event, Undone):
        return old.take == event.take
    if old.message.startswith(CANNOT_START):
        return isinstance(event, Ready | Started)
    return isinstance(event, Ready) and old.event == "info" and old.stream is not None


class RecentNotices:
    """One thread may call `event` while another calls `current`."""

    def __init__(self) -> None:
        self._entries: list[tuple[float, Notice]] = []  # (expiry time, notice)

    def event(self, event: Event) -> None:
        entries = [entry for entry in self._entries[-RECENT_NOTICES:] if not _outdates(event, entry[1])]
        if isinstance(event, Notice):
            entries.append((time.monotonic() + SHOWN_FOR_S[event.event], event))
        self._entries = entries

    def current(self) -> list[Notice]:
        """Oldest first."""
        now = time.monotonic()
        return [notice for until, notice in self._entries if until > now]
