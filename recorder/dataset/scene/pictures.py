"""The few small pictures that stand for a take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from recorder.dataset.scene.change import PICTURE_SIZE, change_between
from recorder.dataset.scene.outlines import outlines_of
from recorder.dataset.scene.views import view_of
from recorder.meta.format.arrays import Array


def shrink(rgb: Array) -> Array:
    """Makes a picture from an image of any size."""
    if rgb.shape[1] > 2 * PICTURE_SIZE[0]:  # averaging every pixel costs as much as decoding them
        rgb = cv2.resize(rgb, (2 * PICTURE_SIZE[0], 2 * PICTURE_SIZE[1]), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.resize(rgb, PICTURE_SIZE, interpolation=cv2.INTER_AREA))


@dataclass(frozen=True, eq=False)
class CameraPictures:
    """One camera's pictures of one take, in order. The first shows the start, and the last shows the end."""

    rows: list[int]
    pictures: list[Array]
    _changes: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    def change_at(self, number: int) -> Array:
        """What has changed in that picture since the start."""
        if (number := number % len(self.rows)) not in self._changes:
            self._changes[number] = change_between(self.pictures[0], self.pictures[number])
        return self._changes[number]

    @cached_property
    def outlines(self) -> Array:
        return outlines_of(self.pictures[0], self.pictures[-1])

    @cached_property
    def view(self) -> Array:
        return view_of(self.pictures[0], self.pictures[-1])


@dataclass(frozen=True, eq=False)
class TakePictures:
    name: str  # for a reason that refers to this take, such as "episode 4"
    cameras: Mapping[str, CameraPictures]
    success: bool | None = None  # a person's mark
    progress: Array | None = None  # of each row, from the joints. Without it, only the start and the end are compared

    @classmethod
    def of_ends(
        cls, name: str, ends: Mapping[str, tuple[Array, Array]], length: int, success: bool | None = None
    ) -> TakePictures:
        """`ends` has each camera's first and last RGB image."""
        cameras = {key: CameraPictures([0, length - 1], list(map(shrink, images))) for key, images in ends.items()}
        return cls(name, cameras, success)
