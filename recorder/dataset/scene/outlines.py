"""The outline of what a take left behind. An object that falls over at the right place changes little else."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from recorder.dataset.scene.change import colours_of, exceeding
from recorder.meta.format.arrays import Array

_STRENGTH, _PLACE, _SHAPE = 0, slice(1, 3), slice(3, 6)
_FAINT = 0.04
_LEAST_SPREAD, _MOST_SPREAD = 0.05, 0.45
_NEAR = 6  # pixels
_RIM = [0, 1, -2, -1]


def outlines_of(first: Array, last: Array) -> Array:
    """For each colour, its clearest new patch: strength, x, y, the log of its size, and two values of elongation."""
    old, new = colours_of(first, last)
    more, found = exceeding(new, old), []
    for amounts, blurred in zip(cv2.split(more), cv2.split(cv2.GaussianBlur(more, (7, 7), 1.5)), strict=True):
        _, strength, _, (x, y) = cv2.minMaxLoc(blurred)
        patch = (amounts > strength / 2).astype(np.uint8)
        patch[y, x] = 1
        cv2.floodFill(patch, None, (x, y), (2,), flags=8)
        if max(patch[_RIM].max(), patch[:, _RIM].max()) == 2:  # the picture's edge cuts it off
            strength = 0
        moments = cv2.moments(patch // 2, binaryImage=True)
        area = moments["m00"]
        xx, yy, xy = moments["mu20"] / area + 0.3, moments["mu02"] / area + 0.3, moments["mu11"] / area
        found.append([strength, x, y, np.log(area) / 2, (xx - yy) / (xx + yy), 2 * xy / (xx + yy)])
    return np.array(found)


class UsualOutlines:
    """Uses only the colours that appear in nearly every take, with much the same outline."""

    def __init__(self, outlines: Sequence[Array]) -> None:
        low, self._middle, high = np.quantile(outlines, [0.1, 0.5, 0.9], axis=0)
        self._spread = (high - low) / 2.56 + _LEAST_SPREAD
        self._is_steady = (low[:, _STRENGTH] > _FAINT) & (
            np.linalg.norm(self._spread[:, _SHAPE], axis=1) < _MOST_SPREAD
        )

    def outside(self, outlines: Array) -> float:
        """In standard deviations. Two colours must agree, and a patch at another place is another thing."""
        apart = np.abs(outlines - self._middle)
        is_same = self._is_steady & (outlines[:, _STRENGTH] > 0)
        is_same &= (apart[:, _PLACE] < _NEAR + 3 * self._spread[:, _PLACE]).all(axis=1)
        return float(np.sort(np.linalg.norm((apart / self._spread)[:, _SHAPE], axis=1) * is_same)[-2])
