"""Statistics of one probed topic: arrival times, field sizes, and the latest image of each camera."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import isfinite
from typing import Any

import numpy as np

from recorder.probe import timing
from recorder.probe.contents import MAX_FIELDS, contents
from recorder.probe.recognise import decoder
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.images import DepthMap, WireImage


@dataclass
class ProbedCamera:
    arrivals: list[float] = field(default_factory=list)
    offset_s: float | None = None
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
    def __init__(self, topic: str, protocol: str) -> None:
        self.topic, self.protocol = topic, protocol
        self.arrivals = array("d")  # Unix time
        self.cameras: dict[str, ProbedCamera] = {}
        self.sizes: dict[str, Counter[int]] = {}  # how often each numeric field had each length
        self.others: dict[str, str] = {}
        self._series: dict[str, array[float]] = defaultdict(lambda: array("d"))  # possible timestamps and counters
        self._arrived_at: dict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, fields: Fields, arrival: float) -> None:
        self.arrivals.append(arrival)
        found = contents(self.protocol, fields)
        for path, values in found.numbers.items():
            if path in self.sizes or len(self.sizes) < MAX_FIELDS:
                self.sizes.setdefault(path, Counter())[len(values)] += 1
                if len(values) == 1 and isfinite(values[0]) and timing.may_be_clock_or_counter(path):
                    self._series[path].append(values[0])
                    self._arrived_at[path].append(arrival)
        if len(self.others) < MAX_FIELDS:
            self.others |= found.others
        for key, value in found.images.items():
            if key in self.cameras or len(self.cameras) < MAX_FIELDS:
                self._add_image(self.cameras.setdefault(key, ProbedCamera()), fields, key, value)

    def _add_image(self, camera: ProbedCamera, fields: Fields, key: str, value: Any) -> None:
        try:
            image, timestamp_ns = decoder(self.protocol).image(fields, key, None)
            camera.size = image.measure()
        except MalformedError as error:
            camera.problem = str(error)
            return
        camera.is_depth = isinstance(image, DepthMap)
        if isinstance(value, np.ndarray):
            camera.encoding = f"{value.dtype} array {value.shape}"
        else:
            camera.encoding = ("base64 " if isinstance(value, str) else "") + ("PNG" if camera.is_depth else "JPEG")
        camera.repeats += image == camera.latest
        camera.latest = image
        camera.arrivals.append(self.arrivals[-1])
        if timestamp_ns is not None:
            offset = timing.clock_offset_s([self.arrivals[-1]], [timestamp_ns / 1e9])
            camera.offset_s = offset if camera.offset_s is None else max(camera.offset_s, offset)

    def steady(self) -> dict[str, int]:
        """Returns {path: size} of the numeric fields that always arrive, at one size. Only those can be recorded."""
        usual = {path: sizes.most_common(1)[0] for path, sizes in self.sizes.items()}
        most = max([len(self.arrivals) // 2 + 1, *(count for _, count in usual.values())])
        return {path: size for path, (size, count) in usual.items() if size and count == most}

    def clocks(self) -> list[str]:
        return [path for path, values in self._steady_series().items() if timing.is_clock(path, values)]

    def time_field(self) -> str | None:
        in_seconds = (
            path for path in self.clocks() if timing.is_in_seconds(self._series[path], self._arrived_at[path])
        )
        return next(in_seconds, None)

    def counter_field(self) -> str | None:
        return next((path for path, values in self._steady_series().items() if timing.is_counter(path, values)), None)

    def offset_s(self) -> float | None:
        if path := self.time_field():
            return timing.clock_offset_s(self._arrived_at[path], self._series[path])
        return max((each.offset_s for each in self.cameras.values() if each.offset_s is not None), default=None)

    def _steady_series(self) -> dict[str, array[float]]:
        return {path: self._series[path] for path in self.steady() if path in self._series and path.isprintable()}
