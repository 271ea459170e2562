"""The protocols of camera servers."""

from __future__ import annotations

import struct

from recorder.media.bitstream.units import is_annex_b
from recorder.sources.discovery import Hints
from recorder.sources.fields import AbsentError, Fields, MalformedError, offer
from recorder.sources.images import JPEG_START, PNG_START, WireImage, wire_image
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.payloads import Payload, unpack_json, unpack_msgpack
from recorder.sources.stamps import stamp_ns


class BareJpeg(WireProtocol):
    """Each message is one image. xr_teleoperate's test mode puts a time and a count before it."""

    ONLY_CAMERA = "image"
    _TEST_MODE = struct.Struct("=dI")

    def decode(self, payload: Payload) -> Fields:
        start = self._TEST_MODE.size
        if payload[:3] != JPEG_START and payload[start : start + 3] == JPEG_START:
            sent, count = self._TEST_MODE.unpack(payload[:start])
            return {"image": bytes(payload[start:]), "time": sent, "count": count}
        if payload[:2] not in (JPEG_START[:2], PNG_START[:2]) and not is_annex_b(payload):
            raise MalformedError("the image is not a JPEG")
        return {"image": bytes(payload)}


class CameraMaps(WireProtocol):
    """Each message has the maps `images` and `timestamps`, keyed by camera."""

    def image(self, fields: Fields, key: str, swapped: bool | None) -> tuple[WireImage, int | None]:
        images, stamps = self.maps(fields)
        if key not in images:
            raise AbsentError(f"it has no camera {key!r}. {offer(key, images)}")
        # These servers give RGB to OpenCV before they encode base64, so those images have red and blue swapped.
        swapped = isinstance(images[key], str) if swapped is None else swapped
        return wire_image(images[key], swapped), stamp_ns(stamps.get(key, 0))

    def hints(self, fields: Fields) -> Hints:
        mounts = ["", *(f"{key}." for key, mount in fields.items() if isinstance(mount, dict) and "images" in mount)]
        skipped = [mount + name for mount in mounts for name in ("images", "timestamps")]
        return Hints(cameras=[key for key in self.maps(fields)[0] if isinstance(key, str)], skipped=skipped)

    @staticmethod
    def maps(fields: Fields) -> tuple[Fields, Fields]:
        if "images" not in fields:  # a driver run as its own server nests the two maps under its mount
            mounts = [mount for mount in fields.values() if isinstance(mount, dict) and "images" in mount]
            fields = mounts[0] if mounts else fields
        images, stamps = fields.get("images"), fields.get("timestamps", {})
        if not isinstance(images, dict) or not isinstance(stamps, dict):
            raise MalformedError("it has no `images` and `timestamps` maps")
        return images, stamps


class Gr00tCamera(CameraMaps):
    decode = staticmethod(unpack_msgpack)


class LerobotCamera(CameraMaps):
    decode = staticmethod(unpack_json)
