"""What one numeric field or one camera sent while the probe listened."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recorder.meta.format.arrays import Array, dtype_for, fits
from recorder.probe.timing import Series, mostly
from recorder.probe.words import BODY, COUNTER, FORCE, POSITION, TIME, among, words_of
from recorder.sources.fields import Fields
from recorder.sources.images import WireImage
from recorder.sources.stamps import PER_SECOND
from recorder.sources.video import VideoStream

_YEAR_S = 365 * 86_400


class ProbedField:
    def __init__(self, path: str) -> None:
        self.path, self.words = path, words_of(path)
        self.shapes: Counter[tuple[int, ...]] = Counter()
        self.dtypes: set[str] = set()  # the column types that its values called for
        self.series = Series()
        self.changes = 0
        self.is_all_nan = True
        self.latest: Array = np.empty(0)
        self.message: Fields = {}  # the latest that had it
        self.is_pair = False  # such as {sec, nanosec}
        self._arrival = 0.0

    def add(self, sent: Any, values: Array, message: Fields, number: int, arrival: float) -> bool:
        """Returns whether it changed."""
        has_changed = bool(self.shapes) and values.tobytes() != self.latest.tobytes()
        if has_changed or not self.shapes:
            dtype = dtype_for(sent, values)
            self.dtypes.add("float64" if dtype == "int64" and not fits(values, dtype) else dtype)
            self.is_all_nan = self.is_all_nan and values.dtype.kind == "f" and bool(np.isnan(values).all())
        self.shapes[values.shape] += 1
        self.changes += has_changed
        self.latest, self.message, self._arrival, self.is_pair = values, message, arrival, isinstance(sent, dict)
        if values.size == 1:
            self.series.add(number, float(values.item()))
        return has_changed

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes.most_common(1)[0][0]

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    @property
    def is_unix_time(self) -> bool:
        """In any unit."""
        values, now = self.latest.astype(np.float64), self._arrival
        is_near = (np.all(abs(values / unit - now) < min(5 * _YEAR_S, now / 2)) for unit in PER_SECOND.values())
        return values.size > 0 and any(is_near)

    @property
    def is_time(self) -> bool:
        """A lone `t` in a vector's name is a transform's, as in `O_T_EE`."""
        named = among([word for word in self.words if self.size == 1 or len(word) > 2], TIME)
        return self.is_pair or self.is_unix_time or bool(named)

    @property
    def counts_by_one(self) -> bool:
        return self.is_counter and mostly(self.series.steps() == 1)

    @property
    def is_counter(self) -> bool:
        steps = self.series.steps()
        if self.size != 1 or not steps.size or any(value % 1 for value in self.series.values):
            return False
        if among(self.words, COUNTER) and not among(self.words, POSITION):
            return mostly(steps >= 0) or self.changes > 0.8 * steps.size
        is_plain = not self.shape and self.latest.dtype.kind in "iu" and not among(self.words, POSITION | BODY | FORCE)
        return is_plain and steps.size > 10 and bool(np.all(steps == 1))


@dataclass(eq=False)
class ProbedCamera:
    messages: list[int] = field(default_factory=list)  # the numbers of those that had it
    stamps: Series = field(default_factory=Series)  # those that its protocol reads
    versions: list[int] = field(default_factory=list)  # for each message, how many different images there had been
    repeats: int = 0
    size: tuple[int, int] = (0, 0)
    encoding: str = ""
    is_depth: bool = False
    latest: WireImage | None = None
    problem: str | None = None
    video: VideoStream = field(default_factory=VideoStream)  # if it sends H.264 or HEVC

    @property
    def is_frozen(self) -> bool:
        return 0 < self.repeats == len(self.messages) - 1
