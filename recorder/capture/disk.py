"""Measures how fast a recording fills the disk."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from recorder.capture.takes.tracker import TakeTracker
from recorder.journal.writer import JournalWriter
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.writers.workspace.disk_budget import DiskBudget, guess_stored_rate


class DiskGauge:
    def __init__(
        self,
        profile: Profile,
        sizes: Mapping[str, tuple[int, int]],
        writer: JournalWriter,
        tracker: TakeTracker,
        now_ns: int,
    ) -> None:
        """`sizes` gains each camera when its first image arrives."""
        self._profile, self._sizes, self._writer, self._tracker = profile, sizes, writer, tracker
        self._bytes_seen: deque[tuple[int, int]] = deque([(now_ns, 0)], maxlen=50)

    def note(self, now_ns: int, bytes_seen: int) -> None:
        self._bytes_seen.append((now_ns, bytes_seen))

    def budget(self, open_take_ns: int) -> DiskBudget:
        (began, first), (ended, last) = self._bytes_seen[0], self._bytes_seen[-1]
        stored_sizes = (self._profile.cameras[name].stored_size(size) for name, size in self._sizes.items())
        return DiskBudget(
            free_bytes=self._writer.free_bytes - self._writer.backlog_bytes,
            stored_rate=self._tracker.stored_rate or guess_stored_rate(stored_sizes, self._profile.fps),
            journal_rate=(last - first) * SECOND / max(1, ended - began),
            backlog_s=self._tracker.backlog_s(open_take_ns / SECOND),
        )
