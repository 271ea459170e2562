"""One stream's latest arrival, its rate and its state."""

from __future__ import annotations

from collections import deque
from statistics import median_high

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
        self.time_ns = 0  # the capture time of its latest sample, on our clock, without its latency
        self.changed_ns = 0  # when its content last differed
        self.has_stuck_stamps = False
        self.problem: str | None = None
        self._sustained_ns = 0  # the shortest period that it has kept up for some seconds
        self._is_stamped = False
        self._counted = (0, 0)  # since which capture time, and how many samples
        self._second_periods: deque[int] = deque(maxlen=5)  # the mean period in each of the last seconds
        self._gaps: deque[int] = deque(maxlen=_GAPS)
        self._period_ns = self._measure_at_ns = 0

    def heard(self, received_ns: int, time_ns: int, gap_ns: int | None, changed: bool) -> None:
        """`gap_ns` is the time since its previous sample, on the sender's clock if that is known."""
        if self.first_heard_ns is None:
            self.first_heard_ns, self._counted = received_ns, (time_ns, 0)
        else:
            self._count(time_ns)
            self._is_stamped |= gap_ns is not None
            self._gaps.append(time_ns - self.time_ns if gap_ns is None else gap_ns)
        if changed:
            self.changed_ns = received_ns
        self.heard_ns, self.time_ns, self.problem = received_ns, time_ns, None

    def _count(self, time_ns: int) -> None:
        since, count = self._counted[0], self._counted[1] + 1
        self._counted = since, count
        if time_ns - since >= SECOND:
            self._counted = time_ns, 0
            self._second_periods.append((time_ns - since) // count)
            if len(self._second_periods) >= 3:
                sustained = median_high(self._second_periods)
                self._sustained_ns = min(self._sustained_ns or sustained, sustained)

    def usual_period_ns(self) -> int:
        """0 while unknown. The first arrivals say little, since they may have waited in a queue."""
        return self._sustained_ns or (self.period_ns() if self._is_stamped else 0)

    def recent_periods_ns(self) -> list[int]:
        """Of each of the last two seconds. They show a slowdown that `period_ns` still takes for gaps."""
        return list(self._second_periods)[-2:] if len(self._second_periods) > 1 else [self.period_ns()]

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
