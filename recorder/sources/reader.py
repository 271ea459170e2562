"""Reads one source's messages as the profile describes them. Capture and the builder both use it."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recorder.errors import cause_of
from recorder.meta.format.arrays import Array
from recorder.meta.profile.controls import Button
from recorder.meta.profile.profile import Profile
from recorder.plugins import PROTOCOLS
from recorder.sources.fields import AbsentError, Fields, MalformedError, find, numbers
from recorder.sources.images import DepthMap, WireImage
from recorder.sources.named_values import NamedValues
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES, Payload
from recorder.sources.protocols.pickles import pickle_remedy
from recorder.sources.windows import samples

T = TypeVar("T")


class CheckedValues(NamedTuple):
    """Equal for two messages if rows would take the same values from both."""

    values: list[Any]
    samples: dict[str, int]  # how many it holds for each feature with a window


class SourceReader:
    def __init__(self, profile: Profile, name: str) -> None:
        self.source = profile.sources[name]
        self.protocol: WireProtocol = PROTOCOLS.load(self.source.protocol, WireProtocol)(self.source)
        self.cameras = {camera: spec for camera, spec in profile.cameras.items() if spec.source == name}
        own = {(key, n): (part, profile.features[key].dtype) for key, n, part in profile.parts() if part.source == name}
        self.used_fields = [*(p.field for p, _ in own.values()), *self.source.expect, *self.source.expect_if_sent]
        self._named = NamedValues(self.protocol)
        own = {place: (self._named.redirected(part), dtype) for place, (part, dtype) in own.items()}
        self._parts = {place: (part, dtype) for place, (part, dtype) in own.items() if not part.window}
        self.shaped = {(p.field, p.sample_shape, dtype) for p, dtype in self._parts.values() if len(p.sample_shape) > 1}
        self.windows: dict[str, list[tuple[str, tuple[int, ...], str]]] = {}  # each part's field, shape and type
        for (key, _), (part, dtype) in own.items():
            if part.window:
                self.windows.setdefault(key, []).append((part.field, part.sample_shape, dtype))
        expected = [(path, size, "float64") for path, size in self.source.expect.items()]
        self.required = dict.fromkeys([(p.field, p.width, dtype) for p, dtype in self._parts.values()] + expected)

    def unpack(self, frames: Sequence[Payload]) -> Fields | None:
        """None for a message of another topic."""
        if sum(map(len, frames)) > MAX_MESSAGE_BYTES:
            raise MalformedError(f"it is over {MAX_MESSAGE_BYTES // 2**20} MiB")
        try:
            fields = call_protocol(self.protocol, self.protocol.unpack, frames)
        except MalformedError as error:
            raise MalformedError(pickle_remedy(frames) or str(error)) from None
        if fields is not None and not isinstance(fields, dict):
            raise MalformedError(f"protocol {self.source.protocol} returned {type(fields).__name__}, not a dict")
        return fields

    def is_for_us(self, fields: Fields) -> bool:
        """Applies `skip_if` and `match`."""
        for name, value in self.source.skip_if.items():
            if _holds(fields, name, value):
                return False
        for name, wanted in self.source.match.items():
            if isinstance(wanted, list):
                _require_names(fields, name, wanted)
            elif not _holds(fields, name, wanted):
                raise MalformedError(f"its {name!r} is not {wanted!r}, so its publisher now sends something else")
        return True

    def origin(self, camera: str) -> tuple[str, bool | None]:
        """The image's key and colour order. Cameras that are cropped from one image have the same origin."""
        spec = self.cameras[camera]
        return self.protocol.ONLY_CAMERA or spec.key or self.protocol.default_key(camera, spec), spec.swapped

    def image(self, fields: Fields, camera: str) -> tuple[WireImage, int | None]:
        image, stamp = call_protocol(self.protocol, self.protocol.image, fields, *self.origin(camera))
        if self.cameras[camera].depth and not isinstance(image, DepthMap):
            raise MalformedError("the image is not a uint16 array or a 16-bit PNG, though the profile says `depth`")
        if isinstance(image, DepthMap) and not self.cameras[camera].depth:
            image.measure()  # raises first if it is not valid depth either
            raise MalformedError(
                "the image is 16-bit or float, not uint8. If it is depth, give its camera `depth: true`"
            )
        return image, stamp

    def require_size(self, camera: str, size: tuple[int, int], usual: tuple[int, int]) -> None:
        if not self.cameras[camera].fits(size):
            raise MalformedError("the image is {}x{}, too small for the profile's `crop`".format(*size))
        if size != usual:
            raise MalformedError("the image is {}x{}, not {}x{}".format(*size, *usual))

    def parts(self, fields: Fields) -> dict[tuple[str, str], list[Any]]:
        """Values by feature and part, in the stored units. Parts with a window are left to `samples`."""
        values, fields = {}, self._named.added_to(fields)
        for place, (part, dtype) in self._parts.items():
            sent = numbers(fields, part.field, part.width, dtype)
            values[place] = part.scaled(sent).tolist() if part.is_scaled else sent
        return values

    def samples(self, fields: Fields, key: str) -> Array:
        """What the message holds for a feature with a window, as sent: (samples, values)."""
        fields = self._named.added_to(fields)
        blocks = [samples(fields, *part) for part in self.windows[key]]
        if len(blocks) == 1:
            return blocks[0]
        if len(set(map(len, blocks))) > 1:
            raise MalformedError(f"the parts of {key} have different numbers of samples")
        return np.hstack(blocks)

    def check(self, fields: Fields, known: Container[object] = ()) -> CheckedValues:
        """Returns every value that a row needs, or raises MalformedError. `known` entries of `required` are skipped."""
        fields = self._named.added_to(fields)
        self._named.require_same_order(fields)
        for path, size in self.source.expect_if_sent.items():
            with suppress(AbsentError):
                if type(sent := find(fields, path)) is not list or sent:
                    numbers(fields, path, size)
        for shaped in self.shaped:
            samples(fields, *shaped)
        values = [numbers(fields, *field) for field in self.required if field not in known]
        if not self.windows:
            return CheckedValues(values, {})
        blocks = {key: self.samples(fields, key) for key in self.windows}
        counts = {key: len(block) for key, block in blocks.items()}
        return CheckedValues([*values, *(block.tobytes() for block in blocks.values())], counts)

    def stamp(self, fields: Fields) -> int | None:
        return call_protocol(self.protocol, self.protocol.stamp, fields)

    def counter(self, fields: Fields) -> int | None:
        path = self.source.counter_field
        return int(numbers(fields, path, 1, "int64")[0]) if path else None


def call_protocol(protocol: WireProtocol, method: Callable[..., T], *arguments: object) -> T:
    """Raises only MalformedError."""
    try:
        return method(*arguments)
    except MalformedError:
        raise
    except Exception as error:  # a lab's own protocol may raise anything
        raise MalformedError(f"protocol {protocol.source.protocol} cannot decode it ({cause_of(error):.200})") from None


def is_down(button: Button, fields: Fields) -> bool:
    if isinstance(button.equals, str):
        return isinstance(sent := find(fields, button.field), str) and sent == button.equals
    value = numbers(fields, button.field, 1)[0]
    return bool(value > 0.5 if button.equals is None else value == button.equals)


def _require_names(fields: Fields, path: str, names: list[str]) -> None:
    """A sender may leave its names out of most messages."""
    try:
        sent = find(fields, path)
    except MalformedError:
        return
    if isinstance(sent, list | tuple) and sent and (not isinstance(sent[0], str) or list(sent) != names):
        raise MalformedError(
            f"its {path!r} differs from the profile's `match`, so its values may be in another order. "
            "Send them as before, or probe again"
        )


def _holds(fields: Fields, name: str, value: int | str) -> bool:
    return isinstance(fields.get(name), int | str) and fields[name] == value
