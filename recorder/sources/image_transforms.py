"""Crops, rotates and resizes a camera's images."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from recorder.media.resize import resized
from recorder.meta.profile.rig import Camera
from recorder.sources.images import DepthMap, Pixels, WireImage

_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class SharedImage:
    """An image that several cameras are cropped from. The first camera's thread to need it decodes it."""

    def __init__(self, image: WireImage) -> None:
        width, height = image.measure()
        self.nbytes = 3 * width * height  # its decoded size, held until the last camera has used it
        self._image = image
        self._pixels: Pixels | None = None
        self._lock = threading.Lock()

    def rgb(self) -> Pixels:
        with self._lock:
            if self._pixels is None:
                self._pixels = self._image.rgb()
            return self._pixels


@dataclass(frozen=True)
class TransformedImage:
    image: WireImage | SharedImage
    camera: Camera

    @property
    def nbytes(self) -> int:
        return self.image.nbytes

    def rgb(self) -> Pixels:
        return transformed(self.image.rgb(), self.camera)


@dataclass(frozen=True)
class TransformedDepth:
    image: DepthMap
    camera: Camera
    unit_m: float

    @property
    def nbytes(self) -> int:
        return self.image.nbytes

    def depths(self) -> tuple[NDArray[Any], float]:
        return transformed(self.image.values(), self.camera), self.image.unit_m or self.unit_m


def transformed(pixels: NDArray[Any], camera: Camera) -> NDArray[Any]:
    if camera.crop:
        left, top, width, height = camera.crop
        pixels = pixels[top : top + height, left : left + width]
    if camera.rotate % 360:
        pixels = cv2.rotate(pixels, _TURNS[camera.rotate % 360])
    if camera.resize:
        pixels = resized(pixels, camera.resize, camera.depth is not None)
    return np.ascontiguousarray(pixels)
