"""Crops and resizes images."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from recorder.meta.format.arrays import Array


def resized(pixels: Array, size: tuple[int, int], is_depth: bool) -> Array:
    if size == pixels.shape[1::-1]:
        return pixels
    shrinks = size[0] < pixels.shape[1] or size[1] < pixels.shape[0]
    blend = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    # Blending the two depths at an edge would invent a surface.
    return cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT if is_depth else blend)


@dataclass(frozen=True)
class Framing:
    """The part of an image to keep, and its new size."""

    source: tuple[int, int]
    crop: tuple[int, int, int, int]  # left, top, width, height
    size: tuple[int, int]

    @property
    def changes_nothing(self) -> bool:
        return self.source == self.crop[2:] == self.size

    @property
    def is_even(self) -> bool:
        """Whether it can also be applied to the colour planes of 4:2:0, which have half the size."""
        return not any(number % 2 for number in (*self.crop, *self.size))

    def apply(self, pixels: Array, is_depth: bool = False, divisor: int = 1) -> Array:
        left, top, width, height, *size = (number // divisor for number in (*self.crop, *self.size))
        part = pixels[top : top + height, left : left + width]
        return np.ascontiguousarray(resized(part, (size[0], size[1]), is_depth))
