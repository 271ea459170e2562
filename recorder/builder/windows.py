"""Keeps every sample of a feature that has a `window`, and gives each row the latest ones."""

from __future__ import annotations

from collections import deque
from statistics import median_low

import numpy as np

from recorder.builder.decoded import DecodedMessage
from recorder.meta.format.arrays import Array
from recorder.meta.profile.rig import Vector
from recorder.sources.clocks import SECOND
from recorder.sources.windows import sample_rate_hz

_GAP = 1.5  # a block that comes this much later than usual follows a lost one


class SampleWindow:
    """Times rise strictly, so a time names one sample in all the rows that hold it."""

    def __init__(self, key: str, vector: Vector, period_ns: int) -> None:
        """`period_ns` is the time between the source's messages, or 0 if it is unknown."""
        self._key, self._vector, self._period_ns = key, vector, period_ns
        self._first_part = next(iter(vector.parts.values()))
        self.source, self._length = self._first_part.source, vector.shape[0]
        self._times: Array = np.empty(0, np.int64)
        self._values: Array = np.empty((0, vector.width), vector.dtype)
        self._new_times: list[int] = []
        self._new_values: list[Array] = []
        self._used = 0  # how many of `_times` are not after the last row
        self._last_ns: int | None = None
        self._last_message: tuple[int, Array] | None = None
        self._spacings: deque[float] = deque(maxlen=9)
        self._has_rows = False
        self._samples = self._messages = 0
        self.lost = 0  # samples that fell between two rows' windows
        self.needed = 0  # the most samples between two rows

    @property
    def samples_per_message(self) -> float:
        return self._samples / max(1, self._messages)

    def add(self, time_ns: int, is_stamped: bool, message: DecodedMessage) -> None:
        values, last = message.reader.samples(message.fields, self._key), self._last_message
        if not len(values) or (is_stamped and last and last[0] == time_ns and np.array_equal(last[1], values)):
            return
        self._last_message = time_ns, values
        self._samples, self._messages = self._samples + len(values), self._messages + 1
        if self._last_ns is not None:
            time_ns = max(time_ns, self._last_ns + len(values))
        if len(values) == 1:
            self._new_times.append(time_ns)
        else:
            spacing = self._spacing(time_ns, len(values), sample_rate_hz(message.fields, self._first_part.field))
            self._new_times += (time_ns - (np.arange(len(values))[::-1] * spacing).astype(np.int64)).tolist()
        self._new_values.append(values)
        self._last_ns = time_ns

    def at(self, moment_ns: int) -> tuple[Array, Array]:
        """A row's values and their times. Until there are enough samples, the oldest is repeated."""
        if self._new_times:
            self._times = np.concatenate([self._times, self._new_times])
            self._values = np.concatenate([self._values, self._scaled(np.concatenate(self._new_values))])
            self._new_times, self._new_values = [], []
        end = int(np.searchsorted(self._times, moment_ns, "right"))
        if self._has_rows:
            self.needed = max(self.needed, end - self._used)
            self.lost += max(0, end - self._used - self._length)
        start, self._has_rows = max(0, end - self._length), True
        self._times, self._values, self._used = self._times[start:], self._values[start:], end - start
        if not end:
            return np.zeros(self._vector.shape, self._vector.dtype), np.zeros((self._length, 1), np.int64)
        missing = self._length - self._used
        places = np.arange(-missing, self._used).clip(0) if missing else slice(self._used)
        return self._values[places].reshape(self._vector.shape), self._times[places, None]

    def _spacing(self, time_ns: int, count: int, rate_hz: float | None) -> float:
        """The time between the samples of a block. A block never reaches back into the one before."""
        room = float("inf") if self._last_ns is None else (time_ns - self._last_ns) / count
        if rate_hz:
            return min(SECOND / rate_hz, room)
        usual = median_low(self._spacings) if self._spacings else self._period_ns / count
        if self._last_ns is None:
            return max(1, usual)
        self._spacings.append(room)
        return max(1, usual) if usual and room > _GAP * usual else room

    def _scaled(self, values: Array) -> Array:
        start = 0
        for part in self._vector.parts.values():
            if part.is_scaled:
                values[:, start : start + part.width] = part.scaled(values[:, start : start + part.width])
            start += part.width
        return values
