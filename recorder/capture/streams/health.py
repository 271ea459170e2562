"""One stream's latest arrival, its rate and its state."""

from __future__ import annotations

from collections import deque

from recorder.capture.events import State
from recorder.meta.profile.rig import Stream
from recorder.sources.clocks import SECOND
from recorder.sources.outages import OutageRule

_BURST_GAP_NS = SECOND // 2000  # messages that are closer than this belong to one burst
_GAPS = 64


class StreamActivity:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.first_heard_ns: int | None = None
        self.heard_ns = 0
        self.time_ns = 0  # the capture time of its latest sample, on our clock
        self.changed_ns = 0  # when its content last differed
        self.problem: str | None = None
        self._gaps: deque[int] = deque(maxlen=_GAPS)
        self._period_ns = self._measure_at_ns = 0

    def heard(self, received_ns: int, time_ns: int, gap_ns: int | None, changed: bool) -> None:
        """`gap_ns` is the time since its previous sample, on the sender's clock if that is known."""
        if self.first_heard_ns is None:
            self.first_heard_ns = received_ns
        else:
            self._gaps.append(time_ns - self.time_ns if gap_ns is None else gap_ns)
        if changed:
            self.changed_ns = received_ns
        self.heard_ns, self.time_ns, self.problem = received_ns, time_ns, None

    def period_ns(self) -> int:
        """0 while unknown. After the first 64 samples, it is measured only once a second."""
        if self._gaps and self.heard_ns >= self._measure_at_ns:
            self._period_ns = self._usual_gap()
            self._measure_at_ns = self.heard_ns + (SECOND if len(self._gaps) == _GAPS else 1)
        return self._period_ns

    def _usual_gap(self) -> int:
        """The mean gap between samples. Bursts are evened out, and long gaps are left out."""
        bursts: list[list[int]] = []  # messages that come together share the wait before them
        for gap in self._gaps:
            if gap >= _BURST_GAP_NS:
                bursts.append([gap])
            elif bursts:
                bursts[-1].append(gap)
        gaps = sorted([gap for burst in bursts for gap in [sum(burst) // len(burst)] * len(burst)] or self._gaps)
        longest = 3 * gaps[len(gaps) * 3 // 4]
        usual = [gap for gap in gaps if gap <= longest]
        return max(1, sum(usual) // len(usual))

    def state(self, now_ns: int) -> State:
        period, age_ns = self.period_ns(), now_ns - self.time_ns
        rule = OutageRule(self.stream, period)
        outage = rule.in_arrivals(now_ns - self.heard_ns, self.heard_ns - self.changed_ns, age_ns)
        if outage == "late":
            self.problem = f"its messages are {age_ns / SECOND:.1f} s old when they arrive"
            return "silent"
        is_known = self.first_heard_ns is not None if self.stream.latched else period > 0
        return outage or ("ok" if is_known else "waiting")
