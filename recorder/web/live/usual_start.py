"""Makes each camera's usual first image of a task. It runs as a process: a JSON request in, and JSON out."""

from __future__ import annotations

import base64
import json
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.scene.pictures import shrink
from recorder.dataset.scene.reading import colour_cameras
from recorder.dataset.scene.usual import LEAST_TAKES
from recorder.dataset.scene.views import CameraPositions, view_of
from recorder.errors import RecorderError
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.text import canonical
from recorder.web.live.previews import preview_jpeg, shrunk

MOST_TAKES = 15


def usual_starts(root: Path, task: str) -> dict[str, Array]:
    """By camera name, from kept takes that are spread over the dataset. Empty if the task has none."""
    with Dataset(root) as dataset:
        takes = [episode for episode in dataset.kept if canonical(episode.task) == task]
        sample = [takes[n] for n in np.linspace(0, len(takes) - 1, min(len(takes), MOST_TAKES)).astype(int)]
        return {
            camera.removeprefix(IMAGE_PREFIX): np.median(_in_usual_position(images), axis=0).astype(np.uint8)
            for camera in colour_cameras(dataset)
            if (images := _first_images(sample, camera))
        }


def _first_images(takes: Sequence[Episode], camera: str) -> list[Array]:
    images = []
    for take in takes:
        with suppress(RecorderError, OSError):  # one damaged video leaves the others
            images.append(shrunk(take.frame(camera, 0), cv2.INTER_AREA))
    return images


def _in_usual_position(images: list[Array]) -> list[Array]:
    """The median of two positions would show neither."""
    if len(images) < LEAST_TAKES:
        return images
    labels = CameraPositions([view_of(picture, picture) for picture in map(shrink, images)], 2).labels.tolist()
    usual = Counter(label for label in labels if label >= 0).most_common(1)[0][0]
    return [image for image, label in zip(images, labels, strict=True) if label == usual]


if __name__ == "__main__":
    cv2.setNumThreads(0)
    request = json.load(sys.stdin)
    found = usual_starts(Path(request["root"]), request["task"])
    json.dump({name: base64.b64encode(preview_jpeg(rgb)).decode() for name, rgb in found.items()}, sys.stdout)
