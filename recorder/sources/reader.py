"""Reads one source's messages as the profile describes them. Capture and the builder both use it."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from recorder.errors import cause_of
from recorder.meta.profile.profile import Profile
from recorder.plugins import PROTOCOLS
from recorder.sources.fields import AbsentError, Fields, MalformedError, find, numbers
from recorder.sources.images import DepthMap, WireImage
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.payloads import Payload

T = TypeVar("T")
MAX_MESSAGE_BYTES = 64 * 2**20


class SourceReader:
    def __init__(self, profile: Profile, name: str) -> None:
        self.source = profile.sources[name]
        self.protocol: WireProtocol = PROTOCOLS.load(self.source.protocol, WireProtocol)(self.source)
        self.cameras = {camera: spec for camera, spec in profile.cameras.items() if spec.source == name}
        self._parts = [
            ((key, part_name), part.field, part.width, profile.features[key].dtype)
            for key, part_name, part in profile.parts()
            if part.source == name
        ]
        expected = [(path, size, "float64") for path, size in self.source.expect.items()]
        self.required = dict.fromkeys([part[1:] for part in self._parts] + expected)
        self.used_fields = [*(path for path, _, _ in self.required), *self.source.expect_if_sent]

    def unpack(self, frames: Sequence[Payload]) -> Fields | None:
        """None for a message of another topic."""
        if sum(map(len, frames)) > MAX_MESSAGE_BYTES:
            raise MalformedError(f"it is over {MAX_MESSAGE_BYTES // 2**20} MiB")
        fields = self._call(self.protocol.unpack, frames)
        if fields is not None and not isinstance(fields, dict):
            raise MalformedError(f"protocol {self.source.protocol} returned {type(fields).__name__}, not a dict")
        return fields

    def is_for_us(self, fields: Fields) -> bool:
        """Applies `skip_if` and `match`."""
        for name, value in self.source.skip_if.items():
            if _holds(fields, name, value):
                return False
        for name, value in self.source.match.items():
            if not _holds(fields, name, value):
                raise MalformedError(f"its {name!r} is not {value!r}, so its publisher now sends something else")
        return True

    def origin(self, camera: str) -> tuple[str, bool | None]:
        """The image's key and colour order. Cameras that are cropped from one image have the same origin."""
        spec = self.cameras[camera]
        return self.protocol.ONLY_CAMERA or spec.key or camera, spec.swapped

    def image(self, fields: Fields, camera: str) -> tuple[WireImage, int | None]:
        image, stamp = self._call(self.protocol.image, fields, *self.origin(camera))
        if self.cameras[camera].depth and not isinstance(image, DepthMap):
            raise MalformedError("the image is not a uint16 array or a 16-bit PNG, though the profile says `depth`")
        if isinstance(image, DepthMap) and not self.cameras[camera].depth:
            image.measure()  # raises first if it is not valid depth either
            raise MalformedError("the image is 16-bit, not uint8. If it is depth, give its camera `depth: true`")
        return image, stamp

    def require_size(self, camera: str, size: tuple[int, int], usual: tuple[int, int]) -> None:
        if not self.cameras[camera].fits(size):
            raise MalformedError("the image is {}x{}, too small for the profile's `crop`".format(*size))
        if size != usual:
            raise MalformedError("the image is {}x{}, not {}x{}".format(*size, *usual))

    def parts(self, fields: Fields) -> dict[tuple[str, str], list[Any]]:
        """Values by feature and part."""
        return {name: numbers(fields, path, size, dtype) for name, path, size, dtype in self._parts}

    def check(self, fields: Fields, known: Container[object] = ()) -> list[list[Any]]:
        """Returns every value that a row needs, or raises MalformedError. `known` entries of `required` are skipped."""
        for path, size in self.source.expect_if_sent.items():
            with suppress(AbsentError):
                if type(sent := find(fields, path)) is not list or sent:
                    numbers(fields, path, size)
        return [numbers(fields, *field) for field in self.required if field not in known]

    def stamp(self, fields: Fields) -> int | None:
        return self._call(self.protocol.stamp, fields)

    def counter(self, fields: Fields) -> int | None:
        path = self.source.counter_field
        return int(numbers(fields, path, 1, "int64")[0]) if path else None

    def _call(self, method: Callable[..., T], *arguments: object) -> T:
        try:
            return method(*arguments)
        except MalformedError:
            raise
        except Exception as error:  # a lab's own protocol may raise anything
            raise MalformedError(f"protocol {self.source.protocol} cannot decode it ({cause_of(error):.200})") from None


def _holds(fields: Fields, name: str, value: int | str) -> bool:
    return isinstance(fields.get(name), int | str) and fields[name] == value
