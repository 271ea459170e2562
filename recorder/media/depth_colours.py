"""Colours a depth image for display."""

import cv2
import numpy as np

from recorder.meta.format.arrays import Array

_MIDDLE_M = 1.0  # the distance in the middle of the scale


def coloured(depths: Array, unit_m: float) -> Array:
    """Returns RGB: near is red, far is blue, and no reading is black."""
    depths, middle = depths.reshape(depths.shape[:2]), np.float32(_MIDDLE_M / unit_m)
    bgr = cv2.applyColorMap((255 * middle / (depths + middle)).astype(np.uint8), cv2.COLORMAP_TURBO)
    bgr[depths == 0] = 0
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
