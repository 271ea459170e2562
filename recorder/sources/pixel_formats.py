"""Raw images that are not plain RGB, and depth in floats."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recorder.sources.fields import MalformedError
from recorder.sources.images import DepthMap, Pixels, RawImage

# Each format's conversion in OpenCV, which names a Bayer pattern by the second and third pixels of its second line.
_CONVERSIONS = {
    "rgba": "RGBA2RGB",
    "yuyv": "YUV2RGB_YUYV",
    "uyvy": "YUV2RGB_UYVY",
    "nv12": "YUV2RGB_NV12",
    "nv21": "YUV2RGB_NV21",
    "yuv420": "YUV2RGB_I420",
    "rggb": "BayerBG2RGB",
    "bggr": "BayerRG2RGB",
    "gbrg": "BayerGR2RGB",
    "grbg": "BayerGB2RGB",
}


class PackedImage(RawImage):
    """The array is (H, W, 4) for RGBA, (H, W, 2) for YUYV and UYVY, (H * 3 / 2, W) for 4:2:0 formats, else (H, W)."""

    def __init__(self, array: NDArray[np.uint8], pixel_format: str, swapped: bool) -> None:
        super().__init__(array, swapped)
        self.pixel_format = pixel_format

    def measure(self) -> tuple[int, int]:
        lines, width = self.array.shape[:2]
        is_planar = self.pixel_format.startswith(("nv", "yuv420"))
        height = lines * 2 // 3 if is_planar else lines
        if (_CONVERSIONS[self.pixel_format].startswith("YUV") and width % 2) or (is_planar and lines % 3):
            raise MalformedError(f"the image is {width}x{height}, and {self.pixel_format} needs even sides")
        return RawImage(self.array.reshape(lines, width, -1)[:height, :, 0], False).measure()

    def rgb(self) -> Pixels:
        import cv2  # here, since capture never decodes

        pixels = cv2.cvtColor(self.array, getattr(cv2, f"COLOR_{_CONVERSIONS[self.pixel_format]}"))
        return RawImage(pixels, self.swapped).rgb()


class FloatDepth(DepthMap):
    """Metres. NaN, infinity and negative values are no reading."""

    unit_m = 1.0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FloatDepth) and self._bits() == other._bits()  # NaN differs from itself

    def values(self) -> NDArray[Any]:
        metres = np.asarray(self.sent, np.float32)
        return np.where(np.isfinite(metres) & (metres > 0), metres, np.float32(0))

    def _bits(self) -> DepthMap:
        sent = np.asarray(self.sent)
        return DepthMap(sent.view(f"u{sent.itemsize}"))


class InverseDepth(DepthMap):
    """A 16-bit PNG whose value v stands for `a / (v - b)` metres, and 0 for no reading."""

    unit_m = 1.0

    def __init__(self, png: bytes, a: float, b: float) -> None:
        super().__init__(png)
        self._a, self._b = a, b

    def values(self) -> NDArray[Any]:
        codes = super().values()
        with np.errstate(all="ignore"):
            return FloatDepth(np.where(codes > 0, self._a / (codes.astype(np.float32) - self._b), 0)).values()
