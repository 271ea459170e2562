"""Estimates rate and clock offset, and detects which fields are timestamps or counters."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

_TIME_NAME = re.compile(r"time|stamp|clock|(^|[\W_])(t|ts)($|[\W_])", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"seq|count|index|tick|frame|step|(^|[\W_])(n|i|id|idx)$", re.IGNORECASE)


def rate_hz(times: Sequence[float]) -> float:
    """Returns 0 if there are too few times."""
    return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 and times[-1] > times[0] else 0.0


def clock_offset_s(arrivals: Sequence[float], stamps: Sequence[float]) -> float:
    """How far the sender's clock is ahead of ours, minus the shortest transport delay."""
    return float(np.subtract(stamps, arrivals).max())


def may_be_clock_or_counter(path: str) -> bool:
    return bool(_TIME_NAME.search(path) or _COUNTER_NAME.search(path))


def is_clock(path: str, values: Sequence[float]) -> bool:
    """Whether the field is a timestamp, in any unit."""
    return bool(_TIME_NAME.search(path)) and _mostly(np.diff(values) > 0)


def is_in_seconds(values: Sequence[float], arrivals: Sequence[float]) -> bool:
    # The range is wide because messages may arrive in bursts. Other units differ by a factor of 1000 or more.
    return abs(values[-1]) < 9e9 and rate_hz(arrivals) / 10 < rate_hz(values) < rate_hz(arrivals) * 10


def is_counter(path: str, values: Sequence[float]) -> bool:
    return bool(_COUNTER_NAME.search(path)) and values[0] % 1 == 0 and _mostly(np.diff(values) == 1)


def _mostly(truths: np.typing.NDArray[np.bool_]) -> bool:
    return truths.size > 0 and bool(truths.mean() > 0.8)
