"""Wire protocols: each turns a message's frames into named fields, and finds pictures among them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgpack
import pybase64

from recorder.meta.profile import Source
from recorder.streams.fields import AbsentError, Fields, MalformedError, find, offer, stamp_ns
from recorder.streams.pictures import Jpeg

MAX_VALUES = 65_536  # in one message; unpacking a hostile one could otherwise take gigabytes


def unpack_map(payload: bytes | memoryview) -> Fields:
    left = MAX_VALUES

    def count(container: Any) -> Any:
        nonlocal left
        left -= len(container) + 1
        if left < 0:
            raise MalformedError(f"it holds over {MAX_VALUES} values")
        return container

    limits = {"max_array_len": min(MAX_VALUES, len(payload)), "max_map_len": MAX_VALUES}
    try:
        fields = msgpack.unpackb(payload, list_hook=count, object_hook=count, strict_map_key=False, **limits)
    except MalformedError:
        raise
    except (ValueError, TypeError, RecursionError, msgpack.UnpackException):
        raise MalformedError("it is not valid msgpack, or is too large or deep") from None
    if not isinstance(fields, dict):
        raise MalformedError("it is not a msgpack map")
    return fields


def jpeg(value: Any, colors: str | None, base64_swapped: bool = False) -> Jpeg:
    """From raw bytes or base64 text. The profile's `colors` overrides what is usual for the protocol."""
    if isinstance(value, bytes):
        return Jpeg(value, colors == "swapped")
    if not isinstance(value, str):
        raise MalformedError("the picture is neither bytes nor base64 text")
    try:
        return Jpeg(pybase64.b64decode(value), colors == "swapped" if colors else base64_swapped)
    except ValueError:
        raise MalformedError("the picture is not valid base64") from None


class Msgpack:
    """One map a message, after the topic. Other protocols differ from this one where they must."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._topic = source.topic.encode()

    def unpack(self, frames: Sequence[bytes]) -> Fields | None:
        """None for a message of another topic: a subscription to `state` also brings `state_debug`."""
        topic = self._topic
        if len(frames) > 1:
            return self.decode(frames[1]) if frames[0] == topic or not topic else None
        payload = memoryview(frames[0])[len(topic) :]
        if topic and payload and chr(payload[0]).isascii() and (chr(payload[0]).isalnum() or payload[0] in b"_-./"):
            return None
        return self.decode(payload)

    def decode(self, payload: bytes | memoryview) -> Fields:
        return unpack_map(payload)

    def stamp(self, fields: Fields) -> int | None:
        """Nanoseconds on the sender's clock."""
        return stamp_ns(find(fields, self.source.time_field)) if self.source.time_field else None

    def picture(self, fields: Fields, key: str, colors: str | None) -> tuple[Jpeg, int | None]:
        """With its stamp. Raises AbsentError if this message does not carry that camera."""
        return jpeg(find(fields, key), colors), self.stamp(fields)


class Gr00tCamera(Msgpack):
    """`images` and `timestamps`, each by camera."""

    def picture(self, fields: Fields, key: str, colors: str | None) -> tuple[Jpeg, int | None]:
        if "images" not in fields:  # a driver run as its own server nests the two maps under its mount
            mounts = [mount for mount in fields.values() if isinstance(mount, dict) and "images" in mount]
            fields = mounts[0] if mounts else fields
        images, stamps = fields.get("images"), fields.get("timestamps", {})
        if not isinstance(images, dict) or not isinstance(stamps, dict):
            raise MalformedError("it has no `images` and `timestamps` maps")
        if key not in images:
            raise AbsentError(f"it has no camera {key!r}. {offer(key, images)}")
        return jpeg(images[key], colors, base64_swapped=True), stamp_ns(stamps.get(key, 0))


PROTOCOLS: dict[str, type[Msgpack]] = {"gr00t-camera": Gr00tCamera, "msgpack": Msgpack}
