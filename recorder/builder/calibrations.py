"""Finds the calibration that each camera had at a take's start."""

from __future__ import annotations

from collections.abc import Iterator

from recorder.builder.decoded import DecodedMessage
from recorder.journal.records import TakeHeader
from recorder.meta.calibration import Calibration
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.sources.clocks import SECOND
from recorder.sources.fields import MalformedError
from recorder.sources.intrinsics import given_calibration, size_mismatch, stored_calibration


class TakeCalibrations:
    def __init__(self, header: TakeHeader) -> None:
        profile, self._sizes, self._start_ns = header.setup.profile, header.setup.sizes, header.start_ns
        self._cameras = {name: camera for name, camera in profile.cameras.items() if camera.calibration}
        self.sources = profile.calibration_sources()  # by camera
        self._given = {
            name: given_calibration(camera, {}, self._sizes[name])
            for name, camera in self._cameras.items()
            if name not in self.sources
        }
        self._faults: dict[str, str] = {}
        self._changed: set[str] = set()
        self._due_ns: dict[str, int] = {}

    def add(self, source: str, received_ns: int, message: DecodedMessage) -> None:
        """Once the take has begun, a camera's calibration is read again only once a second."""
        for name, its_source in self.sources.items():
            if its_source != source or received_ns < self._due_ns.get(name, 0):
                continue
            try:
                if not message.fields or not message.reader.is_for_us(message.fields):
                    continue
                found = given_calibration(self._cameras[name], message.fields, self._sizes[name])
            except MalformedError as error:
                self._faults[name] = str(error).rstrip(". ")
                continue
            if received_ns <= self._start_ns:
                self._given[name] = found
                continue
            self._due_ns[name] = received_ns + SECOND
            if self._given.setdefault(name, found) != found:
                self._changed.add(name)

    def stored(self) -> dict[str, Calibration]:
        return {
            IMAGE_PREFIX + name: stored_calibration(self._given[name], camera, self._sizes[name])
            for name, camera in self._cameras.items()
            if name in self._given
        }

    def problems(self) -> Iterator[str]:
        for name in self._cameras:
            if name not in self._given:
                yield f"{name} has no calibration: {self._faults.get(name, f'{self.sources[name]} sent nothing')}"
            elif mismatch := size_mismatch(self._given[name], self._sizes[name]):
                yield f"{name} {mismatch}"
            if name in self._changed:
                yield f"the calibration of {name} changed during the take, and the first one is kept"
