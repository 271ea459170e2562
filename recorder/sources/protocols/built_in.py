"""Wire protocols: each turns a message's frames into named fields, and finds pictures among them."""

from __future__ import annotations

import string
import struct
from collections.abc import Sequence

from recorder.meta.profile.rig import Source
from recorder.sources.fields import AbsentError, Fields, MalformedError, find, numbers, offer, stamp_ns
from recorder.sources.images import JPEG_START, WirePicture, wire_picture
from recorder.sources.protocols.payloads import Payload, unpack_json, unpack_msgpack, unpack_packed

_IN_A_TOPIC = frozenset(f"{string.ascii_letters}{string.digits}_-./".encode())


class Msgpack:
    """One map a message, after the topic. Other protocols differ from this one where they must."""

    ONLY_CAMERA = ""  # its key, where a message can hold no other

    def __init__(self, source: Source) -> None:
        self.source = source
        self._topic = source.topic.encode()

    def unpack(self, frames: Sequence[Payload]) -> Fields | None:
        """None for a message of another topic: a subscription to `state` also brings `state_debug`."""
        topic = self._topic
        if len(frames) > 1:
            return self.decode(frames[1]) if frames[0] == topic or not topic else None
        payload = memoryview(frames[0])[len(topic) :]
        return None if topic and payload and payload[0] in _IN_A_TOPIC else self.decode(payload)

    def decode(self, payload: Payload) -> Fields:
        return unpack_msgpack(payload)

    def stamp(self, fields: Fields) -> int | None:
        """Nanoseconds on the sender's clock."""
        return stamp_ns(numbers(fields, self.source.time_field, 1)[0]) if self.source.time_field else None

    def picture(self, fields: Fields, key: str, swapped: bool | None) -> tuple[WirePicture, int | None]:
        """With its stamp. Raises AbsentError if this message does not carry that camera."""
        return wire_picture(find(fields, key), bool(swapped)), self.stamp(fields)


class Json(Msgpack):
    def decode(self, payload: Payload) -> Fields:
        return unpack_json(payload)


class SonicPacked(Msgpack):
    def decode(self, payload: Payload) -> Fields:
        return unpack_packed(payload)


class BareJpeg(Msgpack):
    """One picture a message, whatever the camera's key. xr_teleoperate's test mode puts a time and a count first."""

    ONLY_CAMERA = "image"
    _TEST_MODE = struct.Struct("=dI")

    def decode(self, payload: Payload) -> Fields:
        start = self._TEST_MODE.size
        if payload[:3] != JPEG_START and payload[start : start + 3] == JPEG_START:
            sent, count = self._TEST_MODE.unpack(payload[:start])
            return {"image": bytes(payload[start:]), "time": sent, "count": count}
        return {"image": bytes(payload)}


class Gr00tCamera(Msgpack):
    """`images` and `timestamps`, each by camera. Base64 pictures went through OpenCV as RGB, so they are swapped."""

    def picture(self, fields: Fields, key: str, swapped: bool | None) -> tuple[WirePicture, int | None]:
        images, stamps = self.maps(fields)
        if key not in images:
            raise AbsentError(f"it has no camera {key!r}. {offer(key, images)}")
        swapped = isinstance(images[key], str) if swapped is None else swapped
        return wire_picture(images[key], swapped), stamp_ns(stamps.get(key, 0))

    @staticmethod
    def maps(fields: Fields) -> tuple[Fields, Fields]:
        if "images" not in fields:  # a driver run as its own server nests the two maps under its mount
            mounts = [mount for mount in fields.values() if isinstance(mount, dict) and "images" in mount]
            fields = mounts[0] if mounts else fields
        images, stamps = fields.get("images"), fields.get("timestamps", {})
        if not isinstance(images, dict) or not isinstance(stamps, dict):
            raise MalformedError("it has no `images` and `timestamps` maps")
        return images, stamps


class LerobotCamera(Json, Gr00tCamera):
    """The same two maps, as JSON."""


# A `described` source becomes msgpack ones before it is read.
PROTOCOLS: dict[str, type[Msgpack]] = {
    "msgpack": Msgpack,
    "json": Json,
    "jpeg": BareJpeg,
    "gr00t-camera": Gr00tCamera,
    "lerobot-camera": LerobotCamera,
    "sonic-packed": SonicPacked,
}
