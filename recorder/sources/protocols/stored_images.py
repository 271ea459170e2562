"""The `stored-image` protocol: one camera's image from a file of rows. Its frames are a header and the image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from recorder.meta.format.arrays import Array
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, MalformedError
from recorder.sources.protocols.base import WireProtocol
from recorder.sources.protocols.payloads import Payload, array_of, unpack_msgpack

_PIXEL_TYPES: dict[str, np.dtype[Any]] = {"uint8": np.dtype(np.uint8), "uint16": np.dtype("<u2")}


def image_frames(image: Array | bytes, swapped: bool = False, is_guess: bool = False) -> list[Payload]:
    """`image` is encoded, or an array of uint8 or uint16. `is_guess` is about `swapped`."""
    header: dict[str, Any] = {"swapped": swapped, "is_guess": is_guess}
    if isinstance(image, bytes):
        return [msgpack.packb(header), image]
    pixels = np.ascontiguousarray(image, _PIXEL_TYPES[image.dtype.name])
    return [msgpack.packb(header | {"dtype": image.dtype.name, "shape": image.shape}), pixels.data.cast("B")]


class StoredImages(WireProtocol):
    ONLY_CAMERA = "image"

    def unpack(self, frames: Sequence[Payload]) -> Fields:
        if len(frames) != 2:
            raise MalformedError("it is not a header and an image")
        header = unpack_msgpack(frames[0])
        if "shape" not in header:
            return {**header, "image": frames[1]}
        return {**header, "image": array_of(frames[1], _PIXEL_TYPES[header["dtype"]], header["shape"])}

    def is_swapped(self, fields: Fields) -> bool:
        return bool(fields["swapped"])

    def hints(self, fields: Fields) -> Hints:
        return Hints(skipped=[key for key in fields if key != "image"], knows_colors=not fields["is_guess"])
