"""Everything that one topic sent: its fields, its cameras and their times."""

from __future__ import annotations

from array import array
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from recorder.probe.contents import MAX_FIELDS, TOO_MANY, contents
from recorder.probe.timing import ProbedTimes, Series, stamped
from recorder.probe.values import ProbedCamera, ProbedField
from recorder.probe.words import COUNTER, TIME, TIME_OF_SENDING, among, words_of
from recorder.sources.clocks import SECOND
from recorder.sources.discovery import FoundSource, Hints
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.images import AccessUnit, DepthMap
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.multipart import PAYLOAD, Multipart, camera_name
from recorder.sources.reader import call_protocol

_SLOWEST_CONTINUOUS_HZ = 4  # a slower topic is treated as latched: a mode or a configuration
_MOST_NAMED_CAMERAS = 16
_NOT_CONTENT = TIME | COUNTER
_ENCODINGS = {"Jpeg": "JPEG", "Png": "PNG", "h264": "H.264", "hevc": "HEVC"}


class ProbedTopic:
    """Add every message before asking it anything: it keeps its answers."""

    def __init__(self, found: FoundSource, topic: str, reader: WireProtocol, tag: tuple[str, str] | None) -> None:
        """`tag` is a field and its text, such as `arm: left`, that all of these messages have."""
        self.found, self.topic, self.reader, self.tag = found, topic, reader, tag
        self.protocol = reader.source.protocol
        self.label = " ".join(dict.fromkeys(filter(None, (found.name, topic, tag and tag[1]))))
        self.words = words_of(self.label)
        self.hints = Hints()
        self.arrivals = array("d")  # Unix time
        self.fields: dict[str, ProbedField] = {}
        self.texts: dict[str, list[str] | None] = {}  # None if it changed
        self.others: dict[str, str] = {}
        self._cameras: dict[str, ProbedCamera] = {}
        self._named_cameras: dict[str, ProbedCamera] = {}  # by the name in a multipart header
        self._timelines: dict[ProbedCamera | None, ProbedTimes] = {}
        self._stamps = Series()  # those that the protocol reads itself
        self._versions = array("q")  # for each message, how many so far had new values

    def name_after(self, names: Collection[str]) -> None:
        """For one of a topic's several publishers: adds the words that all of its joints' names share."""
        lists = [words_of(name) for name in sorted(names)]
        shared = [word for word in lists[0] if all(word in words for words in lists)] if lists else []
        self.label = " ".join([*(word for word in shared if word not in self.words), self.label])
        self.words = words_of(self.label)

    def add(self, fields: Fields, hints: Hints, arrival: float) -> None:
        self.hints = hints
        found, number, is_new = contents(fields, self.hints), len(self.arrivals), False
        self.arrivals.append(arrival)
        for path, (sent, values) in found.numbers.items():
            if path not in self.fields and len(self.fields) < MAX_FIELDS:
                self.fields[path] = ProbedField(path)
            elif path not in self.fields:
                self.others |= TOO_MANY
            if (field := self.fields.get(path)) and field.add(sent, values, fields, number, arrival):
                is_new = is_new or not among(field.words, _NOT_CONTENT)
        self._versions.append((self._versions[-1] if number else 0) + is_new)
        if len(self.others) < MAX_FIELDS:
            self.others |= found.others
            self.texts |= {path: new if self.texts.get(path, new) == new else None for path, new in found.texts.items()}
        with suppress(MalformedError):
            if stamp := call_protocol(self.reader, self.reader.stamp, fields):
                self._stamps.add(number, stamp / SECOND)
        for key, value in found.images.items():
            self._add_image(self._cameras, fields, key, value)
            if key == PAYLOAD and isinstance(self.reader, Multipart) and (name := camera_name(fields)):
                self._add_image(self._named_cameras, fields, name, value)

    def _add_image(self, cameras: dict[str, ProbedCamera], fields: Fields, key: str, value: Any) -> None:
        if key not in cameras and len(cameras) == MAX_FIELDS:
            return
        camera, number = cameras.setdefault(key, ProbedCamera()), len(self.arrivals) - 1
        try:
            image, stamp = call_protocol(self.reader, self.reader.image, fields, key, None)
            if isinstance(image, AccessUnit):
                due = camera.video.add(image.data, stamp, None, round(self.arrivals[-1] * SECOND))
                camera.problem = camera.video.problem
                if not due:
                    return
                image, stamp = due
            camera.size = image.measure()
        except MalformedError as error:
            camera.problem = str(error)
            return
        camera.is_depth = isinstance(image, DepthMap)
        is_array = isinstance(value, np.ndarray)
        camera.encoding = (
            f"{value.dtype} array" if is_array else _ENCODINGS.get(getattr(image, "codec", type(image).__name__), "")
        )
        camera.repeats += image == camera.latest
        camera.latest = image
        camera.messages.append(number)
        camera.versions.append(len(camera.messages) - camera.repeats)
        if stamp is not None:
            camera.stamps.add(number, stamp / SECOND)

    @property
    def cameras(self) -> dict[str, ProbedCamera]:
        """By `key`. A header whose name differs in each message does not name a camera."""
        if not 0 < len(self._named_cameras) <= _MOST_NAMED_CAMERAS:
            return self._cameras
        return self._named_cameras | {key: camera for key, camera in self._cameras.items() if key != PAYLOAD}

    @property
    def is_continuous(self) -> bool:
        if self.found.rows_per_s:
            return True
        return len(self.arrivals) > 2 and self.timeline().rate_hz >= _SLOWEST_CONTINUOUS_HZ

    @cached_property
    def usual_count(self) -> int:
        """How many messages a field must be in. A recording skips each message that lacks one of its fields."""
        return max([len(self.arrivals) // 2 + 1, *(field.shapes.total() for field in self.fields.values())])

    def time_field(self) -> str | None:
        return self._time_field

    @property
    def has_unusable_stamps(self) -> bool:
        """Its protocol reads stamps that the recorder would not accept."""
        is_judged = bool(self._stamps.values) and self.is_continuous and self.arrivals[-1] - self.arrivals[0] > 1
        return is_judged and not self.timeline().stamps

    def counter_field(self) -> str | None:
        return next((field.path for field in self._scalars() if field.counts_by_one and not field.is_time), None)

    def timeline(self, camera: ProbedCamera | None = None) -> ProbedTimes:
        if camera not in self._timelines:
            self._timelines[camera] = self._timeline(camera)
        return self._timelines[camera]

    def _timeline(self, camera: ProbedCamera | None) -> ProbedTimes:
        own = camera.stamps if camera and camera.stamps.values else self._stamps
        series = self.fields[self._time_field].series if self._time_field and not own.values else own
        arrivals = [self.arrivals[n] for n in camera.messages] if camera else self.arrivals
        return self._stamped(series, camera) or ProbedTimes(arrivals)

    @cached_property
    def _time_field(self) -> str | None:
        if self.reader.source.time_field or self._stamps.values:
            return self.reader.source.time_field
        times = [field for field in self._scalars() if field.is_time]
        times.sort(key=lambda field: (bool(among(field.words, TIME_OF_SENDING)), not field.is_unix_time))
        # Cameras that take turns on one topic may share their stamps, so each is judged alone.
        streams: list[ProbedCamera | None] = [
            camera for camera in self.cameras.values() if camera.messages and not camera.stamps.values
        ]
        usable = (f for f in times if all(self._stamped(f.series, each) for each in streams or [None]))
        return next((field.path for field in usable), None)

    def _stamped(self, series: Series, camera: ProbedCamera | None) -> ProbedTimes | None:
        versions = dict(zip(camera.messages, camera.versions, strict=True) if camera else enumerate(self._versions))
        kept = [
            (number, value) for number, value in zip(series.messages, series.values, strict=True) if number in versions
        ]
        numbers = [number for number, _ in kept]
        return stamped(
            [value for _, value in kept], [self.arrivals[n] for n in numbers], [versions[n] for n in numbers]
        )

    def _scalars(self) -> list[ProbedField]:
        """Those that may be a time or a counter. A row's only time is its place."""
        if self.found.rows_per_s:
            return []
        usual = (field for field in self.fields.values() if field.shapes[field.shape] == self.usual_count)
        return [field for field in usual if field.size == 1 and field.path.isprintable()]
