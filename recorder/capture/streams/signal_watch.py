"""Finds, before a take, the windows that are too short and the calibrations that cannot be used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from recorder.capture.streams.health import StreamActivity
from recorder.meta.calibration import Calibration
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.intrinsics import given_calibration, size_mismatch
from recorder.sources.windows import window_for

_LONGEST_LEAD_IN_NS = 10 * SECOND
_RATE_ERROR = 0.02


class SignalWatch:
    def __init__(
        self, profile: Profile, health: Mapping[str, StreamActivity], sizes: Mapping[str, tuple[int, int]]
    ) -> None:
        self._profile, self._health, self._sizes = profile, health, sizes
        self._windows = {key: (part.source, part.window) for key, _, part in profile.parts() if part.window}
        self._samples: Counter[str] = Counter()  # by feature
        self._messages: Counter[str] = Counter()
        self._calibration_sources = profile.calibration_sources()
        self._latest: dict[str, Fields | None] = dict.fromkeys(self._calibration_sources.values())
        self._calibrations: dict[str, Calibration] = {}

    def count(self, samples: Mapping[str, int]) -> None:
        """`samples` has the number that one message held for each feature."""
        for key, count in samples.items():
            self._samples[key] += count
            self._messages[key] += 1

    def heard(self, source: str, fields: Fields) -> None:
        if source in self._latest:
            self._latest[source] = fields
            for camera in self._sizes.keys() & self._calibration_sources.keys() - self._calibrations.keys():
                with suppress(MalformedError):  # it may be in only some of the messages
                    self._calibrations[camera] = self._calibration(camera)

    def samples_per_message(self, stream: str) -> float:
        keys = [key for key, (source, _) in self._windows.items() if source == stream and self._messages[key]]
        return max([1, *(self._samples[key] / self._messages[key] for key in keys)])

    def lead_in_ns(self, stream: str | None = None) -> int:
        """How long the stream, or else every stream, takes to fill its windows."""
        spans = [length / hz for _, source, length, hz in self._rates() if stream in (None, source)]
        return min(round(max(spans, default=0) * SECOND), _LONGEST_LEAD_IN_NS)

    def warnings(self) -> Iterator[tuple[str, str, str]]:
        """The subject, the stream and the message of each."""
        fps = self._profile.fps
        for key, source, length, hz in self._rates():
            if length < hz / fps * (1 - _RATE_ERROR):
                message = f"{key} loses samples: {source} sends {hz / fps:.0f} for each row, and its window is {length}"
                yield key, source, f"{message}. Use `window: {window_for(hz, fps)}`."
        for name, camera in self._profile.cameras.items():
            is_awaited = name in self._calibration_sources and self._latest[self._calibration_sources[name]] is None
            if camera.calibration and name in self._sizes and not is_awaited:
                try:
                    fault = size_mismatch(self._calibrations.get(name) or self._calibration(name), self._sizes[name])
                except MalformedError as error:
                    fault = f"has no calibration: {str(error).rstrip('. ')}"
                if fault:
                    yield "calibration", name, f"{name} {fault}. Correct that, or remove its `calibration`."

    def _calibration(self, camera: str) -> Calibration:
        fields = self._latest.get(self._calibration_sources.get(camera, ""))
        return given_calibration(self._profile.cameras[camera], fields or {}, self._sizes[camera])

    def _rates(self) -> Iterator[tuple[str, str, int, float]]:
        """Each window's feature, source, length and samples a second, once that is known."""
        for key, (source, length) in self._windows.items():
            health = self._health[source]
            if self._samples[key] and not health.stream.latched and (period_ns := health.period_ns()):
                yield key, source, length, self._samples[key] / self._messages[key] * SECOND / period_ns
