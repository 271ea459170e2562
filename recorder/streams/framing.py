"""Crops, rotates and resizes a camera's pictures, in the builder."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np

from recorder.meta.rig import Camera
from recorder.streams.pictures import Pixels, WirePicture

_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Shared:
    """A mosaic: decoded once, by whichever camera's thread comes first."""

    def __init__(self, picture: WirePicture) -> None:
        width, height = picture.measure()
        self.nbytes = 3 * width * height  # what it holds until the last camera has had it
        self._picture = picture
        self._pixels: Pixels | None = None
        self._lock = threading.Lock()

    def rgb(self) -> Pixels:
        with self._lock:
            if self._pixels is None:
                self._pixels = self._picture.rgb()
            return self._pixels


@dataclass(frozen=True)
class Framed:
    picture: WirePicture | Shared
    camera: Camera

    @property
    def nbytes(self) -> int:
        return self.picture.nbytes

    def rgb(self) -> Pixels:
        pixels, camera = self.picture.rgb(), self.camera
        if camera.crop:
            left, top, width, height = camera.crop
            pixels = pixels[top : top + height, left : left + width]
        if camera.rotate % 360:
            pixels = cast("Pixels", cv2.rotate(pixels, _TURNS[camera.rotate % 360]))
        if camera.resize and camera.resize != pixels.shape[1::-1]:
            shrinks = camera.resize[0] < pixels.shape[1]
            method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
            pixels = cast("Pixels", cv2.resize(pixels, camera.resize, interpolation=method))
        return np.ascontiguousarray(pixels)
