"""Measures the motion between small grey images, in each cell of a coarse grid."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from recorder.meta.format.arrays import Array

_GRID = (4, 3)
_DAMPING = 0.05  # of a cell's contrast; a straight edge shows no motion along itself


class ImageMotion(NamedTuple):
    """Each array has a row for each step between two images. The two kinds err in different ways."""

    change: Array  # the mean absolute difference
    flow: Array  # the shift in x and y, by Lucas and Kanade's method; flicker has no direction, and averages out


def image_motion(images: Array) -> ImageMotion:
    """`images` is (rows, height, width), with sides that the grid divides."""
    grey = images.astype(np.float32)
    change = _cell_means(np.abs(np.diff(grey, axis=0)))
    blurred = (grey[:, :-1, :-1] + grey[:, 1:, :-1] + grey[:, :-1, 1:] + grey[:, 1:, 1:]) / 4
    grey = np.pad(blurred, ((0, 0), (0, 1), (0, 1)), "edge")
    t = np.diff(grey, axis=0)
    y, x = np.gradient((grey[1:] + grey[:-1]) / 2, axis=(1, 2))  # of both images, so that neither time is favoured
    xx, yy, xy, xt, yt = map(_cell_means, (x * x, y * y, x * y, x * t, y * t))
    damping = _DAMPING * (xx + yy) + 1
    xx, yy = xx + damping, yy + damping
    return ImageMotion(change, np.hstack([yy * xt - xy * yt, xx * yt - xy * xt]) / np.tile(xx * yy - xy * xy, 2))


def _cell_means(images: Array) -> Array:
    rows, _, width = images.shape
    cells = cv2.resize(images.reshape(-1, width), (_GRID[0], rows * _GRID[1]), interpolation=cv2.INTER_AREA)
    return cells.reshape(rows, -1)
