"""The messages of `camera:`, `realsense:` and `audio:`."""

from __future__ import annotations

from recorder.meta.profile.rig import Camera
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, numbers
from recorder.sources.images import DepthMap, RawImage, WireImage
from recorder.sources.pixel_formats import PackedImage
from recorder.sources.protocols.maps import Msgpack


def device_key(camera: Camera) -> str:
    return camera.key or ("depth" if camera.depth else "image")


class DeviceMessages(Msgpack):
    def default_key(self, name: str, camera: Camera) -> str:
        return device_key(camera)

    def image(self, fields: Fields, key: str, swapped: bool | None) -> tuple[WireImage, int | None]:
        image, stamp = super().image(fields, key, swapped)
        pixel_format = fields.get("pixel_format", "rgb")
        if isinstance(image, RawImage) and pixel_format not in ("rgb", "grey"):
            is_bgr = pixel_format == "bgr"
            image = (
                RawImage(image.array, not swapped) if is_bgr else PackedImage(image.array, pixel_format, bool(swapped))
            )
        if isinstance(image, DepthMap):
            image.unit_m = numbers(fields, "depth_unit_m", 1)[0]
        return image, stamp

    def hints(self, fields: Fields) -> Hints:
        return Hints(roles={"intrinsics": "calibration", "samples": "audio"}, skipped=["depth_unit_m", "pixel_format"])
