"""Pictures that carry a number, which survives JPEG and video compression."""

import cv2
import numpy as np

BITS = 12
SIZE = (96, 64)
ORANGE = (230, 120, 20)  # tells red from blue


def numbered(number, size=SIZE):
    """RGB. The top half is the number in binary stripes; the bottom half is orange."""
    width, height = size
    rgb = np.empty((height, width, 3), np.uint8)
    rgb[:] = ORANGE
    bits = (number >> (np.arange(width) * BITS // width)) & 1
    rgb[: height // 2] = (40 + 180 * bits)[None, :, None]
    return rgb


def number_on(rgb):
    height, width = rgb.shape[:2]
    stripes = rgb[height // 4, (2 * np.arange(BITS) + 1) * width // (2 * BITS)].mean(axis=1)
    return int(((stripes > 130) << np.arange(BITS)).sum())


def has_true_colours(rgb):
    height, width = rgb.shape[:2]
    return np.abs(rgb[height * 3 // 4, width // 2].astype(int) - ORANGE).max() < 12


def jpeg(rgb, swapped=False, options=()):
    return cv2.imencode(".jpg", rgb if swapped or rgb.ndim == 2 else rgb[..., ::-1], list(options))[1].tobytes()
