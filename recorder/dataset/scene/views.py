"""Finds the positions that a camera had, from the edges in its pictures."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from recorder.meta.format.arrays import Array

_SIZE = (48, 36)
_CONTRAST = 0.03  # stronger edges count no more, so that the background outweighs the objects
_LEAST_STEP, _STEP = 0.25, 2.0  # another view is beyond the usual distance + 0.25, and twice that distance
_SETTLED = 0.75  # the share of takes that must be in common positions, or the camera counts as a moving one


def view_of(first: Array, last: Array) -> Array:
    """The edges that are in both pictures, as a vector of length 1, or 0 if there are none."""
    before, after = _edges(first), _edges(last)
    both = np.minimum(before, after).clip(0) + np.maximum(before, after).clip(None, 0)
    return np.asarray(both / max(float(np.linalg.norm(both)), 1))


def _edges(picture: Array) -> Array:
    small = np.log(cv2.resize(picture, _SIZE, interpolation=cv2.INTER_AREA).astype(np.float32) + 32)
    detail = cv2.GaussianBlur(small, (0, 0), 1) - cv2.GaussianBlur(small, (0, 0), 2.5)
    return np.asarray(np.tanh(detail / _CONTRAST).ravel())


class CameraPositions:
    """Groups takes by their views. A slow drift stays in one group, because each take is near another."""

    def __init__(self, views: Sequence[Array], least_takes: int) -> None:
        self._views = np.array(views)
        distances = np.array([self.distances(each) for each in views])
        usual = float(np.median(np.sort(distances, axis=1)[:, max(2, len(views) // 5)]))
        self.limit = max(min(_STEP * usual, (1 + usual) / 2), usual + _LEAST_STEP)  # unrelated views are 1 apart
        labels, near = np.arange(len(views)), distances <= self.limit
        while not np.array_equal(labels, joined := np.where(near, labels, labels[:, None]).min(axis=1)):
            labels = joined
        common = np.bincount(labels)[labels] >= least_takes
        self._is_fixed = common.mean() >= _SETTLED
        self.labels: Array = np.where(common, labels, -1) if self._is_fixed else np.zeros_like(labels)

    def distances(self, view: Array) -> Array:
        return np.asarray(1 - self._views @ view)

    def nearest(self, view: Array) -> tuple[int, float]:
        """The label of the nearest common position, and the oddness: 0 if the camera is there, else above 1."""
        distances = np.where(self.labels >= 0, self.distances(view), np.inf)
        beyond = float(distances.min()) / self.limit
        return int(self.labels[distances.argmin()]), beyond if self._is_fixed and beyond > 1 else 0.0
