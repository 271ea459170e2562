"""Maps senders' stamps to our clock. All times are integer nanoseconds."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping
from itertools import combinations

from recorder.meta.profile.rig import MAX_LATENCY_S, THIS_HOST, Stream

SECOND = 10**9
_WINDOW = 10 * SECOND
_OURS_WITHIN = 2 * SECOND
ONE_CLOCK_WITHIN = SECOND * 15 // 100
TWO_CLOCKS_BEYOND = MAX_LATENCY_S * SECOND
UNIX_WITHIN = 86_400 * SECOND
_DECIDED_AFTER = 2 * SECOND  # until then, a slow start may still explain what two streams show
_SAME_STEP_WITHIN = SECOND * 6 // 100
_STEP_BACK = SECOND // 50
_STEP_FORWARD = SECOND // 10  # smaller ones look like jitter, and the offset adapts to them at once
_SETTLED_AFTER = 5  # messages; before that the least delay may still fall by a lot
_OUT_OF_ORDER = 2 * SECOND  # how much later than other messages those of a driver may be read
_LONGEST_STALL = 120 * SECOND
_USUAL_DRIFT = 1000  # real clocks part by much less than one in this many


class Clock:
    """Unix time that never steps: the system's time at the start, plus the time since."""

    def __init__(self) -> None:
        self._start = system_less_monotonic()

    def now(self) -> int:
        return self._start + time.monotonic_ns()

    def system_lead(self) -> int:
        """How far the system's clock has been set ahead since the start."""
        return system_less_monotonic() - self._start


def system_less_monotonic() -> int:
    """The process may be paused between the two readings, which makes the difference too small."""
    return max(time.time_ns() - time.monotonic_ns() for _ in range(3))


class _Delays:
    """One stream's recent delays, where a delay is `received - stamp`."""

    def __init__(self, name: str, stream: Stream | None) -> None:
        """The stream is None for this computer's own clock."""
        self.name, self.stream = name, stream
        self.window: deque[tuple[int, int]] = deque()  # (delay, awake time), rising in both
        self.count = 0
        self.last: tuple[int, int] | None = None  # stamp and arrival
        self.lag = 0  # before a clock step: its least delay, minus that of the quickest stream on its clock
        self.is_stepping = False
        self.offset = 0
        self.expected: int | None = None  # the offset, had it risen no faster than real clocks drift

    @property
    def least(self) -> int:
        return self.window[0][0] - self.lag

    @property
    def is_unix(self) -> bool:
        return abs(self.least) < UNIX_WITHIN

    def step(self, stamp: int, received: int) -> int:
        if self.last is None:
            return 0
        jump = (stamp - self.last[0]) - (received - self.last[1])
        early = self.window[0][0] - (received - stamp)  # how much earlier it came than any message before it
        forward = early > _STEP_FORWARD and jump > _STEP_FORWARD and self.count >= _SETTLED_AFTER
        return jump if forward or stamp < self.last[0] - _STEP_BACK else 0

    def add(self, stamp: int, received: int, awake: int) -> bool:
        """Returns whether the least delay changed."""
        window, delay = self.window, received - stamp
        before = window[0][0] if window else None
        while window and window[-1][0] >= delay:
            window.pop()
        window.append((delay, awake))
        while window[0][1] < awake - _WINDOW:
            window.popleft()
        self.last = stamp, received
        self.count += 1
        return window[0][0] != before


_Pair = frozenset[_Delays]


class ClockMap:
    """Maps each stream's clock to ours, by the least delay in the last 10 s of any stream on that clock.

    Streams share that offset, so that a slow camera is not mistaken for a late clock. A clock step reaches them at
    different moments, or reaches only some. Until they agree again, each stream uses its own least delay, minus the
    lag that it had before the step.
    """

    def __init__(self, streams: Mapping[str, Stream]) -> None:
        self._ours = _Delays("", None)
        self._ours.window.append((0, 0))
        self._streams = {name: _Delays(name, stream) for name, stream in streams.items()}
        self._live: list[_Delays] = []
        self._readings: dict[_Pair, tuple[bool | None, int]] = {}  # whether it is one clock, and since when
        self._decided: dict[_Pair, bool] = {}  # kept, however the delays grow
        self._stepped_at: int | None = None
        # `_awake` leaves out a stall of capture, after which the old delays are the only true ones.
        self._awake = self._received = self._shared_at = 0

    def set_system_lead(self, lead: int) -> None:
        has_moved = abs(self._ours.offset + lead) > SECOND // 1000
        self._ours.window[0], self._ours.offset = (-lead, 0), -lead
        if has_moved:
            self._share()

    def map(self, name: str, stamp: int, received: int) -> tuple[int, int]:
        """Returns the stamp on our clock, and the size of the sender's clock step, or 0."""
        gap = received - self._received
        if not -_OUT_OF_ORDER < gap < 0:
            self._received = received
        self._awake += gap if gap > _LONGEST_STALL else min(max(gap, 0), SECOND)
        delays = self._streams[name]
        if step := delays.step(stamp, received):
            self._begin_step(delays)
        elif delays.window and self._awake - delays.window[-1][1] > _DECIDED_AFTER:  # it may have another clock now
            self._decided = {pair: is_one for pair, is_one in self._decided.items() if delays not in pair}
        if delays.add(stamp, received, self._awake) or step or self._awake - self._shared_at > SECOND:
            self._share()
        return min(stamp + delays.offset, received), step

    def rewind(self) -> None:
        """Keeps what was learnt, so that the same messages can be mapped again."""
        for delays in self._streams.values():
            delays.last = None

    def ambiguous(self, at_once: bool = False) -> tuple[list[str], list[str], int] | None:
        """Two groups of streams that may or may not share a clock, the later one second, and their distance."""
        for early, late in combinations(self._live, 2):
            is_one, since = self._readings.get(frozenset((early, late)), (False, 0))
            if is_one is None and (at_once or self._awake - since >= _DECIDED_AFTER):
                return self._sharing(early), self._sharing(late), late.least - early.least
        return None

    def long_delay(self) -> tuple[list[str], list[str], int] | None:
        """Like `ambiguous`, for streams whose old stamps are read as delay, though the profile names no clock."""
        periodic = [delays for delays in self._live if delays.stream and not delays.stream.latched]
        unnamed = [delays for delays in periodic if delays.stream and not delays.stream.clock]
        latest = max(unnamed, key=lambda delays: delays.least - delays.offset, default=None)
        if latest is None or latest.least - latest.offset < ONE_CLOCK_WITHIN:
            return None
        near = (d for d in unnamed if d.least - d.offset >= ONE_CLOCK_WITHIN > abs(latest.least - d.least))
        late = [delays.name for delays in near]
        return [name for name in self._sharing(latest) if name not in late], late, latest.least - latest.offset

    def offsets(self) -> dict[str, tuple[int, int]]:
        """For each live stream: how far its clock seems to be behind the system's, and how much of that is new."""
        return {
            delays.name: (delays.offset - self._ours.offset, delays.offset - delays.expected)
            for delays in self._live
            if delays.expected is not None
        }

    def _sharing(self, one: _Delays) -> list[str]:
        return [delays.name for delays in self._live if delays.stream and delays.offset == one.offset]

    def _begin_step(self, stepping: _Delays) -> None:
        self._decided |= {pair: True for pair, (is_one, _) in self._readings.items() if is_one and stepping in pair}
        for delays in {stepping}.union(*(pair for pair in self._decided if stepping in pair)) - {self._ours}:
            delays.lag, delays.is_stepping = delays.window[0][0] - delays.offset, True
        stepping.window.clear()
        stepping.count, self._stepped_at = 0, self._awake

    def _end_step(self) -> None:
        stepped = {pair for pair in self._decided if any(delays.is_stepping for delays in pair)}
        verdicts = {pair: bool(self._readings[pair][0]) for pair in stepped & self._readings.keys()}
        self._decided |= verdicts
        parted = set().union(*(pair for pair, is_one in verdicts.items() if not is_one))
        for delays in self._streams.values():
            if delays.is_stepping and delays not in parted:
                delays.lag = 0
            delays.is_stepping = False
        self._stepped_at = None

    def _share(self) -> None:
        if self._stepped_at is not None and self._awake - self._stepped_at > _WINDOW:
            self._end_step()
        elapsed, self._shared_at = self._awake - self._shared_at, self._awake
        live = [d for d in self._streams.values() if d.window and d.window[-1][1] >= self._awake - _WINDOW]
        self._live = sorted([self._ours, *live], key=lambda delays: delays.least)
        earlier, self._readings = self._readings, {}
        for place, late in enumerate(self._live):
            offset = late.least
            for early in self._live[:place]:
                if self._is_one_clock(early, late, earlier):
                    offset = min(offset, early.offset)
            if late is not self._ours:
                is_new = late.expected is None or late.is_stepping
                late.expected = offset if is_new else min(offset, (late.expected or 0) + elapsed // _USUAL_DRIFT)
                late.offset = offset

    def _is_one_clock(self, early: _Delays, late: _Delays, earlier: Mapping[_Pair, tuple[bool | None, int]]) -> bool:
        pair, is_stepping = frozenset((early, late)), early.is_stepping or late.is_stepping
        if pair in self._decided:
            is_one: bool | None = late.least - early.least <= _SAME_STEP_WITHIN if is_stepping else self._decided[pair]
        elif (is_one := self._reading(early, late)) is None and is_stepping:
            is_one = False
        was, since = earlier.get(pair, (is_one, self._awake))
        self._readings[pair] = is_one, since if was == is_one else self._awake
        if is_one and was and self._awake - since >= _DECIDED_AFTER:
            self._decided[pair] = True
        return bool(is_one)

    def _reading(self, early: _Delays, late: _Delays) -> bool | None:
        """The table in docs/start/pairing.md. None is ambiguous."""
        apart, first, second = late.least - early.least, early.stream, late.stream
        if first is None or second is None:
            return self._is_ours(early if first else late)
        if first.clock or second.clock:
            return (first.clock or first.host) == (second.clock or second.host)
        if apart > TWO_CLOCKS_BEYOND:
            return False
        if first.host == second.host:
            if apart < ONE_CLOCK_WITHIN or early.is_unix or (first.publisher and first.publisher == second.publisher):
                return True
        elif apart < ONE_CLOCK_WITHIN or self._is_ours(late):  # then the later one's delay is known
            return False
        return False if first.latched or second.latched else None

    def _is_ours(self, delays: _Delays) -> bool:
        is_local = delays.stream is not None and delays.stream.host == THIS_HOST and not delays.stream.clock
        return is_local and -_STEP_BACK <= delays.least - self._ours.least <= _OURS_WITHIN
