"""Statistics of one probed topic: arrival times, field sizes, and the latest image of each camera."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np

from recorder.meta.format.arrays import dtype_for
from recorder.probe.contents import MAX_FIELDS, contents
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, MalformedError, find
from recorder.sources.images import DepthMap, WireImage
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.stamps import PER_SECOND, is_pair

_TIME_NAME = re.compile(r"time|stamp|clock|(^|[\W_])(t|ts)($|[\W_])", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"seq|count|index|tick|frame|step|(^|[\W_])(n|i|id|idx)$", re.IGNORECASE)


def rate_hz(times: Sequence[float]) -> float:
    """Returns 0 if there are too few times."""
    return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 and times[-1] > times[0] else 0.0


class ScalarSeries:
    """The values of a field whose name suggests a timestamp or a counter."""

    def __init__(self, path: str) -> None:
        self.path, self.values, self.arrivals = path, array("d"), array("d")

    def is_clock(self) -> bool:
        """Whether the field is a timestamp, in any unit."""
        return bool(_TIME_NAME.search(self.path)) and _mostly(np.diff(self.values) > 0)

    def per_second(self) -> int | None:
        """The timestamp's unit, if it has one."""
        # The range is wide because messages may arrive in bursts. The units differ by a factor of 1000.
        elapsed, advance = self.arrivals[-1] - self.arrivals[0], self.values[-1] - self.values[0]
        return next((unit for unit in PER_SECOND.values() if elapsed / 3 < advance / unit < elapsed * 3), None)

    def is_counter(self) -> bool:
        return bool(_COUNTER_NAME.search(self.path)) and self.values[0] % 1 == 0 and _mostly(np.diff(self.values) == 1)


def _mostly(truths: np.typing.NDArray[np.bool_]) -> bool:
    return truths.size > 0 and bool(truths.mean() > 0.8)


@dataclass
class ProbedCamera:
    arrivals: list[float] = field(default_factory=list)
    offsets_s: list[float] = field(default_factory=list)  # the stamp minus the arrival time
    repeats: int = 0
    size: tuple[int, int] = (0, 0)
    encoding: str = ""
    is_depth: bool = False
    latest: WireImage | None = None
    problem: str | None = None

    @property
    def is_frozen(self) -> bool:
        return 0 < self.repeats == len(self.arrivals) - 1


class ProbedTopic:
    def __init__(self, topic: str, reader: WireProtocol) -> None:
        self.topic, self.reader, self.protocol = topic, reader, reader.source.protocol
        self.hints = Hints()
        self.arrivals = array("d")  # Unix time
        self.cameras: dict[str, ProbedCamera] = {}
        self.sizes: dict[str, Counter[int]] = {}  # how often each numeric field had each length
        self.dtypes: dict[str, set[str]] = {}  # the column types that each numeric field's values called for
        self.others: dict[str, str] = {}
        self.pairs: set[str] = set()  # fields such as {sec, nanosec}, which no part can hold
        self._series: dict[str, ScalarSeries] = {}

    def add(self, fields: Fields, arrival: float) -> None:
        self.arrivals.append(arrival)
        self.hints = self.reader.hints(fields)
        found = contents(fields, self.hints)
        for path, values in found.numbers.items():
            if path in self.sizes or len(self.sizes) < MAX_FIELDS:
                if path not in self.sizes and is_pair(find(fields, path)):
                    self.pairs.add(path)
                self.sizes.setdefault(path, Counter())[len(values)] += 1
                sent = find(fields, path)
                numbers = np.asarray(sent if hasattr(sent, "dtype") else values)
                self.dtypes.setdefault(path, set()).add(dtype_for(sent, numbers))
                if len(values) == 1 and isfinite(values[0]) and (_TIME_NAME.search(path) or _COUNTER_NAME.search(path)):
                    series = self._series.setdefault(path, ScalarSeries(path))
                    series.values.append(values[0])
                    series.arrivals.append(arrival)
        if len(self.others) < MAX_FIELDS:
            self.others |= found.others
        for key, value in found.images.items():
            if key in self.cameras or len(self.cameras) < MAX_FIELDS:
                self._add_image(self.cameras.setdefault(key, ProbedCamera()), fields, key, value)

    def _add_image(self, camera: ProbedCamera, fields: Fields, key: str, value: Any) -> None:
        try:
            image, timestamp_ns = self.reader.image(fields, key, None)
            camera.size = image.measure()
        except MalformedError as error:
            camera.problem = str(error)
            return
        camera.is_depth = isinstance(image, DepthMap)
        if isinstance(value, np.ndarray):
            camera.encoding = f"{value.dtype} array {value.shape}"
        else:
            camera.encoding = "PNG" if camera.is_depth else type(image).__name__.upper()
        camera.repeats += image == camera.latest
        camera.latest = image
        camera.arrivals.append(self.arrivals[-1])
        if timestamp_ns is not None:
            camera.offsets_s.append(timestamp_ns / 1e9 - self.arrivals[-1])

    def steady(self) -> dict[str, int]:
        """Returns {path: size} of the numeric fields that always arrive, at one size. Only those can be recorded."""
        usual = {path: sizes.most_common(1)[0] for path, sizes in self.sizes.items()}
        most = max([len(self.arrivals) // 2 + 1, *(count for _, count in usual.values())])
        return {path: size for path, (size, count) in usual.items() if size and count == most}

    def clocks(self) -> list[str]:
        return [series.path for series in self._steady_series() if series.is_clock()]

    def time_field(self) -> str | None:
        return next((path for path in self.clocks() if self._series[path].per_second()), None)

    def counter_field(self) -> str | None:
        return next((series.path for series in self._steady_series() if series.is_counter()), None)

    def offset_s(self) -> float | None:
        """How far the sender's clock is ahead of ours, minus the shortest transport delay."""
        if path := self.time_field():
            series = self._series[path]
            return float((np.divide(series.values, series.per_second() or 1) - series.arrivals).max())
        return max((offset for camera in self.cameras.values() for offset in camera.offsets_s), default=None)

    def _steady_series(self) -> list[ScalarSeries]:
        return [self._series[path] for path in self.steady() if path in self._series and path.isprintable()]
