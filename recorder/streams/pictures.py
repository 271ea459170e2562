"""Pictures as they came off the wire. Capture only measures and compares them; the builder decodes them."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from recorder.meta.schema import MAX_IMAGE_SIDE
from recorder.streams.fields import MalformedError

_MAX_PADDING = 64  # bytes that a USB camera may leave between a JPEG's segments; more means damage


@dataclass(frozen=True)
class Jpeg:
    data: bytes
    swapped: bool  # RGB went through an encoder that expected BGR

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def measure(self) -> tuple[int, int]:
        """Width and height, after the checks that need no decoding."""
        try:
            height, width, _, _ = simplejpeg.decode_jpeg_header(self.data, strict=False)
        except (ValueError, KeyError):
            raise MalformedError("the picture is not a JPEG") from None
        if self.data.rfind(b"\xff\xd9") < 0:
            raise MalformedError("the JPEG is cut short")
        if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
            raise MalformedError(f"the picture is {width}x{height}, and the limit is {MAX_IMAGE_SIDE} a side")
        return width, height

    def rgb(self) -> NDArray[np.uint8]:
        try:
            return self._decode(strict=True)
        except ValueError as error:
            padding = re.search(r"(\d+) extraneous bytes", str(error))
            if not padding or int(padding[1]) > _MAX_PADDING:
                raise
            return self._decode(strict=False)

    def _decode(self, strict: bool) -> NDArray[np.uint8]:
        # Colour is halved again for the video, so smoothing it is wasted. The fast DCT would cost 1.2 dB.
        order = "BGR" if self.swapped else "RGB"
        rgb: NDArray[np.uint8] = simplejpeg.decode_jpeg(
            self.data, order, fastdct=False, fastupsample=True, strict=strict
        )
        return rgb
