"""Compares a take's pictures with those of its task's other takes, and says what is odd."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from recorder.dataset.scene.pictures import TakePictures
from recorder.dataset.scene.usual import LEAST_TAKES, UsualScene
from recorder.dataset.scene.views import CameraPositions
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import IMAGE_PREFIX

_BACKWARDS, _ENDED = "did the task backwards", "ended unlike the others"
_LEEWAY, _LEEWAY_IF_END_TELLS = 1.5, 3.5  # takes differ more on the way than at their ends
_SUSPECT = 0.5  # once a take is known to go wrong, this oddness is enough to tell when


@dataclass(frozen=True)
class Oddity:
    kind: Literal["camera", "start", "way", "end"]
    camera: str
    row: int  # where it is seen
    oddness: float  # above 1, it deserves a warning
    what: str  # such as "ended unlike the others"

    @property
    def is_warning(self) -> bool:
        return self.oddness > 1

    @property
    def is_failure(self) -> bool:
        """Whether the task went wrong, and not only its recording."""
        return self.is_warning and self.kind in ("way", "end")

    def reason(self, fps: float) -> str:
        return f"{self.what} ({self.camera.removeprefix(IMAGE_PREFIX)}, {self.row / fps:.1f} s)"


class TaskScenes:
    """What a task's takes usually look like. They may include failures, and the take that is then compared.

    A camera that fewer than `LEAST_TAKES` of them have is not compared. The cost grows with the takes: give a sample.
    """

    def __init__(self, takes: Sequence[TakePictures], least_move: float = 1) -> None:
        """A camera whose view is no odder than `least_move` counts as not moved."""
        self._least_move = least_move
        self._positions: dict[str, CameraPositions] = {}
        self._scenes: dict[tuple[str, int], UsualScene] = {}
        for camera in dict.fromkeys(camera for take in takes for camera in take.cameras):
            usual = [take for take in takes if camera in take.cameras and take.success is not False]
            failures = [take for take in takes if camera in take.cameras and take.success is False]
            if len(usual) < LEAST_TAKES:
                continue
            positions = CameraPositions([take.cameras[camera].view for take in usual], LEAST_TAKES)
            self._positions[camera] = positions
            for label in set(positions.labels.tolist()) - {-1}:
                here = [take for take, its in zip(usual, positions.labels, strict=True) if its == label]
                failed = [take for take in failures if positions.nearest(take.cameras[camera].view) == (label, 0)]
                self._scenes[camera, label] = UsualScene(camera, here, failed)
        self._leeway = _LEEWAY_IF_END_TELLS if any(each.shows_outcome for each in self._scenes.values()) else _LEEWAY

    @property
    def cameras(self) -> list[str]:
        """The cameras that are compared."""
        return list(self._positions)

    def first_pictures(self, camera: str) -> list[Array]:
        """The usual start, for each position that the camera had."""
        return [scene.first_picture for (key, _), scene in self._scenes.items() if key == camera]

    def compare(self, take: TakePictures) -> list[Oddity]:
        """The greatest oddity of each kind, however slight. The oddest comes first."""
        found = [each for camera in self._positions if camera in take.cameras for each in self._oddities(take, camera)]
        if any(oddity.what == _ENDED and oddity.is_warning for oddity in found):
            # A failure can look reversed from one camera, so all that see it must agree.
            last = {camera: seen.rows[-1] for camera, seen in take.cameras.items()}
            found = [replace(o, row=last[o.camera], what=_ENDED) if o.what == _BACKWARDS else o for o in found]
        greatest: dict[str, Oddity] = {}
        for oddity in sorted(found, key=lambda each: -each.oddness):
            greatest.setdefault(oddity.kind, oddity)
        return list(greatest.values())

    def warnings(self, take: TakePictures) -> list[Oddity]:
        return [oddity for oddity in self.compare(take) if oddity.is_warning]

    def goes_wrong(self, take: TakePictures) -> tuple[str, int, int]:
        """For a take that failed: the camera that best shows when, its last usual row, and its first odd one."""
        found = []
        for camera in filter(take.cameras.__contains__, self._positions):
            scene, moved = self._scene(take, camera)
            way = {} if moved else scene.on_the_way(take)
            rows = [0, *way, take.cameras[camera].rows[-1]]
            evidence = np.clip(np.array([*way.values(), _SUSPECT]) - _SUSPECT, -_SUSPECT / 2, 2 * _SUSPECT)
            from_there_on = np.cumsum(evidence[::-1])[::-1]
            first = int(from_there_on.argmax())
            found.append((from_there_on[first], rows[first], camera, rows[first + 1]))
        _, good, camera, wrong = max(found)
        return camera, good, wrong

    def _scene(self, take: TakePictures, camera: str) -> tuple[UsualScene, float]:
        label, moved = self._positions[camera].nearest(take.cameras[camera].view)
        return self._scenes[camera, label], moved if moved > self._least_move else 0

    def _oddities(self, take: TakePictures, camera: str) -> Iterator[Oddity]:
        (scene, moved), last = self._scene(take, camera), take.cameras[camera].rows[-1]
        if moved:
            yield Oddity("camera", camera, 0, moved, self._other_view(take, camera))
            return
        start, end = scene.ends(take)
        if end > 1 and not take.success and scene.is_backwards(take):
            yield Oddity("end", camera, 0, end, _BACKWARDS)
            return
        yield Oddity("start", camera, 0, start, "started unlike the others")
        if take.success:
            return
        is_unchanged = end > 1 and scene.is_unchanged(take)
        yield Oddity("end", camera, last, end, "ended as it began" if is_unchanged else _ENDED)
        name, likeness = scene.like_failure(take)
        if likeness > 1 >= end and take.success is None:
            yield Oddity("end", camera, last, likeness, f"ended like {name}, which is marked as a failure")
        if max(start, end) <= 1:
            yield Oddity("end", camera, last, scene.outline(take), "left something in an unusual pose")
        way = list(scene.on_the_way(take).items()) if start <= 1 else []
        # One odd picture may be a passing shadow, or a hand that took another path.
        for (row, oddness), (_, following) in pairwise(way):
            yield Oddity(
                "way", camera, row, min(oddness, following) / self._leeway, "looked unlike the others on the way"
            )

    def _other_view(self, take: TakePictures, camera: str) -> str:
        view = take.cameras[camera].view
        distance = {key: each.distances(view)[each.labels >= 0].min() for key, each in self._positions.items()}
        other = min(distance, key=distance.__getitem__)
        if other != camera and distance[other] <= self._positions[other].limit:
            return f"the camera was swapped with {other.removeprefix(IMAGE_PREFIX)}"
        return "the camera was moved or covered"
