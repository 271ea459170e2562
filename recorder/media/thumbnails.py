"""Small grey copies of an episode's images, for the camera quality checks."""

import cv2

from recorder.meta.format.arrays import Array

Thumbnails = dict[int, Array]  # by row, in order

_SIZE = (32, 24)


def thumbnail(rgb: Array) -> Array:
    thinned = cv2.resize(rgb, (4 * _SIZE[0], 4 * _SIZE[1]), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(cv2.cvtColor(thinned, cv2.COLOR_RGB2GRAY), _SIZE, interpolation=cv2.INTER_AREA)
