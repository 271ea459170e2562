"""Measures how fast a session fills the disk."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from recorder.meta.profile import Profile
from recorder.session.journal_writer import JournalWriter
from recorder.session.tally import Tally
from recorder.streams.clocks import SECOND
from recorder.writers.room import Room, guess_stored_rate


class DiskGauge:
    def __init__(
        self, profile: Profile, sizes: Mapping[str, tuple[int, int]], writer: JournalWriter, tally: Tally, now_ns: int
    ) -> None:
        """`sizes` fills up as the cameras are heard."""
        self._profile, self._sizes, self._writer, self._tally = profile, sizes, writer, tally
        self._bytes_seen: deque[tuple[int, int]] = deque([(now_ns, 0)], maxlen=50)

    def note(self, now_ns: int, bytes_seen: int) -> None:
        self._bytes_seen.append((now_ns, bytes_seen))

    def room(self, open_take_ns: int) -> Room:
        (began, first), (ended, last) = self._bytes_seen[0], self._bytes_seen[-1]
        stored_sizes = (self._profile.cameras[name].stored_size(size) for name, size in self._sizes.items())
        return Room(
            free_bytes=self._writer.free_bytes - self._writer.backlog_bytes,
            stored_rate=self._tally.stored_rate or guess_stored_rate(stored_sizes, self._profile.fps),
            journal_rate=(last - first) * SECOND / max(1, ended - began),
            backlog_s=self._tally.backlog_s(open_take_ns / SECOND),
        )
