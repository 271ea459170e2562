"""When a stream's messages came, and what its stamps and counters did meanwhile."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recorder.sources.clocks import SECOND
from recorder.sources.fields import MalformedError
from recorder.sources.stamps import StampUnit

_MOST_VALUES = 5000  # of one series
_OUTAGE_S = 1
_USUAL_FPS = 30  # only a stream's repeated stamps are judged by it


class Series:
    """The values of a field that holds one number, each with the number of its message."""

    def __init__(self) -> None:
        self.messages, self.values = array("q"), array("d")

    def add(self, message: int, value: float) -> None:
        if len(self.values) < _MOST_VALUES and abs(value) < 1e20:
            self.messages.append(message)
            self.values.append(value)

    def steps(self) -> np.typing.NDArray[np.float64]:
        return np.diff(self.values)


@dataclass(frozen=True)
class ProbedTimes:
    """One stream's messages. All times are in seconds."""

    arrivals: Sequence[float]
    stamps: Sequence[float] = ()  # of the first messages; empty if the stream is dated by arrival

    @property
    def rate_hz(self) -> float:
        """0 if there are too few messages. A sample that is sent again with the same stamp counts once."""
        times = self._times()
        return float((len(times) - 1) / (times[-1] - times[0])) if len(times) > 1 else 0.0

    @property
    def is_steady(self) -> bool:
        gaps = np.diff(self._times())
        return gaps.size > 1 and bool(np.mean(abs(gaps / gaps.mean() - 1) < 0.5) > 0.8)

    def silences(self) -> list[tuple[float, float]]:
        """Those that would be outages."""
        return [(last, next_) for last, next_ in pairwise(self.arrivals) if next_ - last > _OUTAGE_S]

    def flows_at(self, time: float) -> bool:
        """After the last message that was sampled, it is taken to go on."""
        return not any(start < time < end for start, end in self.silences())

    @property
    def jitter_s(self) -> float:
        return float(np.diff(self.arrivals).std()) if len(self.arrivals) > 1 else 0.0

    @property
    def offset_s(self) -> float | None:
        """How far the sender's clock is ahead of ours, minus the shortest transport delay."""
        return max((stamp - arrival for stamp, arrival in zip(self.stamps, self.arrivals, strict=False)), default=None)

    def _times(self) -> np.typing.NDArray[np.float64]:
        return np.unique(self.stamps or self.arrivals)


def stamped(sent: Sequence[float], arrivals: Sequence[float], versions: Sequence[int]) -> ProbedTimes | None:
    """None unless the recorder would accept these values as stamps. `versions` changes when the other values do."""
    unit, last = StampUnit(None, _USUAL_FPS), 0
    try:
        for value, arrival, version in zip(sent, arrivals, versions, strict=True):
            last = unit.nanoseconds(round(value * SECOND), round(arrival * SECOND), version)
    except MalformedError:
        return None
    if not (unit.is_confirmed and last) or unit.problem:
        return None
    per_second = round(sent[-1] * SECOND / last)
    return ProbedTimes(arrivals, [value / per_second for value in sent])


def mostly(truths: np.typing.NDArray[np.bool_]) -> bool:
    return truths.size > 0 and bool(truths.mean() > 0.8)
