"""Rate, jitter and clock offset, and which fields are a clock or a counter."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

_TIME_NAME = re.compile(r"time|stamp|clock|(^|[\W_])(t|ts)($|[\W_])", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"seq|count|index|tick|frame|step|(^|[\W_])(n|i|id|idx)$", re.IGNORECASE)


def rate_hz(times: Sequence[float]) -> float:
    """0 if it cannot be told."""
    return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 and times[-1] > times[0] else 0.0


def jitter_s(times: Sequence[float]) -> float:
    return float(np.diff(times).std())


def clock_offset_s(arrivals: Sequence[float], stamps: Sequence[float]) -> float:
    """How far the sender's clock is ahead of ours, less the shortest delay."""
    return float(np.subtract(stamps, arrivals).max())


def may_keep_time(path: str) -> bool:
    return bool(_TIME_NAME.search(path) or _COUNTER_NAME.search(path))


def is_clock(path: str, values: Sequence[float]) -> bool:
    """In any unit."""
    return bool(_TIME_NAME.search(path)) and _mostly(np.diff(values) > 0)


def is_in_seconds(values: Sequence[float], arrivals: Sequence[float]) -> bool:
    # Wide, since messages may come in bursts: the other units are a thousand times off.
    return abs(values[-1]) < 9e9 and rate_hz(arrivals) / 10 < rate_hz(values) < rate_hz(arrivals) * 10


def is_counter(path: str, values: Sequence[float]) -> bool:
    return bool(_COUNTER_NAME.search(path)) and values[0] % 1 == 0 and _mostly(np.diff(values) == 1)


def _mostly(truths: np.typing.NDArray[np.bool_]) -> bool:
    return truths.size > 0 and bool(truths.mean() > 0.8)
