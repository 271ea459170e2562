"""Tiny copies of an episode's pictures, for judging its cameras."""

import cv2

from recorder.meta.format.arrays import Array

Thumbnails = dict[int, Array]  # by row, in order

_THUMBNAIL = (32, 24)


def thumbnail(rgb: Array) -> Array:
    """Small and grey."""
    thinned = cv2.resize(rgb, (4 * _THUMBNAIL[0], 4 * _THUMBNAIL[1]), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(cv2.cvtColor(thinned, cv2.COLOR_RGB2GRAY), _THUMBNAIL, interpolation=cv2.INTER_AREA)
