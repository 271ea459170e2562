"""Small grey copies of an episode's images, for the camera quality checks."""

import cv2
import numpy as np

from recorder.meta.format.arrays import Array

Thumbnails = dict[int, Array]  # by row, in order

_SIZE = (32, 24)
_THINNED = (4 * _SIZE[0], 4 * _SIZE[1])
_FULL_RANGE = ((np.arange(256) - 16) * 255 / 219).round().clip(0, 255).astype(np.uint8)


def thumbnail(rgb: Array) -> Array:
    thinned = cv2.resize(rgb, _THINNED, interpolation=cv2.INTER_NEAREST)
    return cv2.resize(cv2.cvtColor(thinned, cv2.COLOR_RGB2GRAY), _SIZE, interpolation=cv2.INTER_AREA)


def luma_thumbnail(luma: Array) -> Array:
    """From the Y plane of a BT.601 video with a limited range, which spares the conversion to RGB."""
    if luma.shape[1] > _THINNED[0]:
        luma = cv2.resize(luma, _THINNED, interpolation=cv2.INTER_NEAREST)
    return cv2.LUT(cv2.resize(luma, _SIZE, interpolation=cv2.INTER_AREA), _FULL_RANGE)
