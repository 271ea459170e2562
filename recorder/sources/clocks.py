"""Maps senders' stamps to our clock. All times are integer nanoseconds."""

from __future__ import annotations

import time
from collections import deque

SECOND = 10**9
_WINDOW = 10 * SECOND
_ONE_CLOCK_WITHIN = SECOND
_SAME_STEP_WITHIN = SECOND * 6 // 100
_STEP_BACK = SECOND // 50
_STEP_FORWARD = SECOND // 10  # smaller ones look like jitter, and the offset adapts to them at once
_SETTLED_AFTER = 5  # messages; before that the least delay may still fall by a lot


class Clock:
    """Unix time that never steps: the system's time at the start, plus the time since."""

    def __init__(self) -> None:
        self._start = time.time_ns() - time.monotonic_ns()

    def now(self) -> int:
        return self._start + time.monotonic_ns()

    def system_lead(self) -> int:
        """How far the system's clock has been set ahead since the start."""
        return time.time_ns() - self.now()


class _Delays:
    """One stream's recent delays, where a delay is `received - stamp`."""

    def __init__(self, stamp: int, received: int) -> None:
        self.window: deque[tuple[int, int]] = deque()  # (delay, received), rising in both
        self.count = 0
        self.stamp, self.received = stamp, received
        self.lag = 0  # before a clock step: its least delay, minus that of the quickest stream on its clock
        self.offset = 0

    @property
    def least(self) -> int:
        return self.window[0][0] - self.lag

    def step(self, stamp: int, received: int) -> int:
        if not self.window:
            return 0
        jump = (stamp - self.stamp) - (received - self.received)
        early = self.window[0][0] - (received - stamp)  # how much earlier it came than any message before it
        forward = early > _STEP_FORWARD and jump > _STEP_FORWARD and self.count >= _SETTLED_AFTER
        return jump if forward or stamp < self.stamp - _STEP_BACK else 0

    def add(self, stamp: int, received: int) -> bool:
        """Returns whether the least delay changed."""
        window, delay = self.window, received - stamp
        before = window[0][0] if window else None
        while window and window[-1][0] >= delay:
            window.pop()
        window.append((delay, received))
        while window[0][1] < received - _WINDOW:
            window.popleft()
        self.stamp, self.received = stamp, received
        self.count += 1
        return window[0][0] != before


class SenderClock:
    """Maps one host's clock to ours, by the least delay of any of its streams in the last 10 s.

    The streams share that offset, so that a slow camera is not mistaken for a late clock. A clock step reaches
    them at different moments, or reaches only some. Until they agree again, each stream uses its own least
    delay, minus the lag that it had before the step.
    """

    def __init__(self) -> None:
        self._streams: dict[str, _Delays] = {}
        self._stepped_at: int | None = None
        self._shared_at = 0

    def map(self, stream: str, stamp: int, received: int) -> tuple[int, int]:
        """Returns the stamp on our clock, and the size of the sender's clock step, or 0."""
        delays = self._streams.get(stream) or self._streams.setdefault(stream, _Delays(stamp, received))
        if step := delays.step(stamp, received):
            for other in self._streams.values():
                other.lag = other.window[0][0] - other.offset
            delays.window.clear()
            delays.count, self._stepped_at = 0, received
        if delays.add(stamp, received) or received - self._shared_at > SECOND:
            self._share(received)
        return min(stamp + delays.offset, received), step

    def _share(self, now: int) -> None:
        self._shared_at = now
        live = [delays for delays in self._streams.values() if delays.received >= now - _WINDOW]
        leasts = [delays.least for delays in live]
        reach = _ONE_CLOCK_WITHIN if self._stepped_at is None else _SAME_STEP_WITHIN
        for delays in live:
            delays.offset = min(least for least in leasts if least >= delays.least - reach)
        if self._stepped_at is not None and now - self._stepped_at > _WINDOW and max(leasts) - min(leasts) <= reach:
            self._stepped_at = None
            for delays in self._streams.values():
                delays.lag = 0
