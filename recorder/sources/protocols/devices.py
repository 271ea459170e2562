"""The messages of `camera:`, `realsense:` and `audio:`."""

from __future__ import annotations

from recorder.meta.profile.rig import Camera
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, numbers
from recorder.sources.images import DepthMap, WireImage
from recorder.sources.protocols.maps import Msgpack


def device_key(camera: Camera) -> str:
    return camera.key or ("depth" if camera.depth else "image")


class DeviceMessages(Msgpack):
    def default_key(self, name: str, camera: Camera) -> str:
        return device_key(camera)

    def image(self, fields: Fields, key: str, swapped: bool | None) -> tuple[WireImage, int | None]:
        image, stamp = super().image(fields, key, swapped)
        if isinstance(image, DepthMap):
            image.unit_m = numbers(fields, "depth_unit_m", 1)[0]
        return image, stamp

    def hints(self, fields: Fields) -> Hints:
        return Hints(roles={"intrinsics": "calibration", "samples": "audio"}, skipped=["depth_unit_m", "rate_hz"])
