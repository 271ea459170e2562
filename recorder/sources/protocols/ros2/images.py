"""The pixels of `Image` and `CompressedImage` messages."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recorder.sources.fields import MalformedError
from recorder.sources.images import PNG_START, WireImage, wire_image
from recorder.sources.pixel_formats import FloatDepth, InverseDepth, PackedImage

_DEPTH_HEADER = struct.Struct("<iff")  # before a compressedDepth PNG: a format, and two parameters


class _Encoding(NamedTuple):
    dtype: str
    channels: int = 1
    pixel_format: str = ""  # of a PackedImage
    is_bgr: bool = False


_ENCODINGS = {
    "rgb8": _Encoding("u1", 3),
    "rgba8": _Encoding("u1", 4, "rgba"),
    **dict.fromkeys(["bgr8", "8uc3"], _Encoding("u1", 3, is_bgr=True)),  # 8UC3 is OpenCV's, so BGR
    **dict.fromkeys(["bgra8", "8uc4"], _Encoding("u1", 4, "rgba", is_bgr=True)),
    **dict.fromkeys(["mono8", "8uc1"], _Encoding("u1")),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], _Encoding("u1", 2, "yuyv")),
    **dict.fromkeys(["yuv422", "uyvy"], _Encoding("u1", 2, "uyvy")),
    **{name: _Encoding("u1", 1, name) for name in ("nv12", "nv21")},
    **{f"bayer_{name}8": _Encoding("u1", 1, name) for name in ("rggb", "bggr", "gbrg", "grbg")},
    **dict.fromkeys(["mono16", "16uc1"], _Encoding("u2")),
    "32fc1": _Encoding("f4"),
    "64fc1": _Encoding("f8"),
}


def _shape_raw(image: dict[str, Any]) -> None:
    """`data` gets the image's type and shape, without any padding. It stays flat if its length is wrong."""
    data, height, width, step = image["data"], image["height"], image["width"], image["step"]
    encoding = _ENCODINGS.get(image["encoding"].lower())
    lines = height * 3 // 2 if encoding and encoding.pixel_format.startswith("nv") else height
    if not (lines and width and len(data)) or len(data) % lines:
        return
    data = data.reshape(lines, -1)
    if not encoding:
        image["data"] = data
        return
    dtype = np.dtype((">" if image.get("is_bigendian") else "<") + encoding.dtype)
    used = width * encoding.channels * dtype.itemsize
    if data.shape[1] == used or data.shape[1] == step > used:  # publishers often leave `step` wrong
        shape = (lines, width, encoding.channels) if encoding.channels > 1 else (lines, width)
        image["data"] = data[:, :used].view(dtype).reshape(shape)


def _shape_compressed(image: dict[str, Any]) -> None:
    """`data` becomes the bytes of the file."""
    data = image["data"] = image["data"].data
    if data[_DEPTH_HEADER.size : _DEPTH_HEADER.size + len(PNG_START)] == PNG_START:
        image["data"], image["depth_parameters"] = data[_DEPTH_HEADER.size :], _DEPTH_HEADER.unpack_from(data)[1:]


SHAPERS: dict[str, Callable[[dict[str, Any]], None]] = {
    "sensor_msgs/msg/Image": _shape_raw,
    "sensor_msgs/msg/CompressedImage": _shape_compressed,
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": _shape_compressed,
    "foxglove_msgs/msg/RawImage": _shape_raw,
    "foxglove_msgs/msg/CompressedImage": _shape_compressed,
    "foxglove_msgs/msg/CompressedVideo": _shape_compressed,
}


def is_image(value: Any) -> bool:
    """Whether it is an image message."""
    return isinstance(value, dict) and (_is_raw(value) or isinstance(value.get("data"), memoryview))


def ros_image(value: Any, swapped: bool | None) -> WireImage:
    """`value` is an image message, or a field of another type that holds a file's bytes or an array of pixels."""
    if is_image(value):
        return _raw_image(value, swapped) if _is_raw(value) else _compressed_image(value, swapped)
    is_file = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.uint8
    return wire_image(value.data if is_file else value, bool(swapped))


def _is_raw(value: dict[str, Any]) -> bool:
    return value.keys() >= {"height", "width", "encoding", "step", "data"}


def _raw_image(image: dict[str, Any], swapped: bool | None) -> WireImage:
    name, data = image["encoding"], image["data"]
    if not (encoding := _ENCODINGS.get(name.lower())):
        raise MalformedError(f"its encoding {name[:40]!r} cannot be recorded. Publish rgb8, or a CompressedImage")
    if data.ndim == 1:
        raise MalformedError(f"its {len(data)} bytes are no {image['width']}x{image['height']} image in {name}")
    swapped = encoding.is_bgr if swapped is None else swapped
    if encoding.pixel_format:
        return PackedImage(data, encoding.pixel_format, swapped)
    return FloatDepth(data) if data.dtype.kind == "f" else wire_image(data, swapped)


def _compressed_image(image: dict[str, Any], swapped: bool | None) -> WireImage:
    """image_transport's `format` is the original's encoding, then the file's: `rgb8; jpeg compressed bgr8`."""
    original, _, stored = image.get("format", "").lower().partition(";")
    if "depth_parameters" in image and original.startswith("32f"):
        return InverseDepth(bytes(image["data"]), *image["depth_parameters"])
    if "rvl" in stored:
        raise MalformedError("its depth is compressed as RVL. Record the raw topic, or set its format to png")
    return wire_image(image["data"], "compressed rgb" in stored if swapped is None else swapped)
