"""Measures what appeared and what vanished between two pictures, by colour, shape and place."""

from __future__ import annotations

import cv2
import numpy as np

from recorder.meta.format.arrays import Array

PICTURE_SIZE = (96, 72)

_CELLS = (24, 18)
_LOG = np.log(np.arange(256, dtype=np.float32) + 32)  # light multiplies; the offset hides the noise in shadows
_LIGHTNESS = np.array([1, 1, 1]) / 6
_RED, _YELLOW = np.array([1, -1, 0]) / 2**0.5, np.array([1, 1, -2]) / 6**0.5
_HUES = [np.cos(angle) * _RED + np.sin(angle) * _YELLOW for angle in np.arange(4) * np.pi / 4]
_AXES = np.array([_LIGHTNESS, *_HUES], np.float32)
_COLOURS = np.vstack([_AXES, -_AXES])
_SHAPES = ((2, 2), (5, 1), (1, 5))  # in cells: a spot, something lying, something standing
_NOISE = 0.03
_MOST_GAIN = 0.3
_MOST_SWAY = 0.12  # of the picture's width
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_REACHES = (0, 1, 3, 11)  # on a grid of 12 by 9. Placement varies, so each reach is compared with the next
_INSIDE = np.pad(np.ones((7, 10), np.float32), 1, constant_values=0.5)[..., None]  # at the edge, things leave the view
_WINDOW = np.sqrt(cv2.createHanningWindow(PICTURE_SIZE, cv2.CV_32F))


def change_between(before: Array, after: Array) -> Array:
    """Returns uint8 (2, places, kinds): how much of each kind of change is at each place, and how much is near it.

    A change of light and a sway of the camera do not count.
    """
    old, new = colours_of(before, after)
    amounts = np.dstack(
        [cv2.resize(exceeding(*pair), _CELLS, interpolation=cv2.INTER_AREA) for pair in ((new, old), (old, new))]
    )
    shapes = np.dstack([cv2.blur(amounts, shape, borderType=cv2.BORDER_CONSTANT) for shape in _SHAPES])
    upper, lower = shapes[::2], shapes[1::2]
    rows = np.maximum(upper, lower)
    left, right = rows[:, ::2], rows[:, 1::2]
    largest = np.maximum(left, right).clip(0, 1)
    grid = np.sqrt(largest) * 255
    return np.array([_pooled(grid * _INSIDE, _REACHES[:-1]), _pooled(grid, _REACHES[1:])])


def colours_of(before: Array, after: Array) -> tuple[Array, Array]:
    """How much of each of ten colours each pixel has, with both pictures in the same light and position."""
    old, new = (cv2.LUT(picture, _LOG) for picture in (before, after))
    gain = np.clip(np.median((new - old)[::4, ::4].reshape(-1, 3), axis=0), -_MOST_GAIN, _MOST_GAIN)
    new -= gain
    old = _aligned(old, new)
    old, new = ((picture.reshape(-1, 3) @ _COLOURS.T).reshape(*picture.shape[:2], -1) for picture in (old, new))
    return old, new


def exceeding(colours: Array, other: Array) -> Array:
    """How much more of each colour a pixel has than the other picture has there or next to it."""
    return np.asarray(cv2.threshold(colours - cv2.dilate(other, _NEIGHBOURS) - _NOISE, 0, 0, cv2.THRESH_TOZERO)[1])


def _pooled(grid: Array, reaches: tuple[int, ...]) -> Array:
    """The greatest amount within each reach. A wider reach needs fewer places."""
    grid = grid.astype(np.uint8)
    levels = (cv2.dilate(grid, np.ones((2 * reach + 1,) * 2, np.uint8)) for reach in reaches)
    return np.vstack(
        [level[n // 2 :: n + 1, n // 2 :: n + 1].reshape(-1, grid.shape[2]) for n, level in enumerate(levels)]
    )


def _aligned(picture: Array, onto: Array) -> Array:
    """Undoes a small move of the camera, if that makes most of the picture fit better."""
    flow = _shift(picture, onto)
    if flow is None:
        return picture
    moved = cv2.warpAffine(picture, flow, PICTURE_SIZE, dst=onto.copy(), borderMode=cv2.BORDER_TRANSPARENT)
    misfits = [np.minimum(cv2.absdiff(each, onto), 0.1).mean() for each in (moved, picture)]
    return np.asarray(moved if misfits[0] < misfits[1] else picture)


def _shift(picture: Array, onto: Array) -> Array | None:
    first, second = (cv2.transform(each, _LIGHTNESS[None]) for each in (picture, onto))
    (x, y), _ = cv2.phaseCorrelate(first, second, _WINDOW)
    return np.array([[1, 0, x], [0, 1, y]]) if 0.3 < np.hypot(x, y) < _MOST_SWAY * PICTURE_SIZE[0] else None
