"""The frame sampler: a few images of one camera, as thumbnails for quality checks or as a histogram for statistics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from recorder.errors import DatasetError
from recorder.media.thumbnails import Thumbnails, thumbnail
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import DepthScale
from recorder.meta.format.stats import Histogram

_THUMBNAILS = 6  # of each episode and camera
_DENSE_STEP = 15  # rows between thumbnails when every row is decoded


class EpisodeImages(NamedTuple):
    """One camera's images in one episode."""

    length: int
    read: Callable[[int], Array]  # returns a row's image as RGB or depth codes, or raises DatasetError


def sampled_rows(length: int, dense: bool = False) -> list[int]:
    """Evenly from the first row to the last."""
    rows = {(length - 1) * n // (_THUMBNAILS - 1) for n in range(_THUMBNAILS)} if length else set()
    return sorted(rows.union(range(0, length, _DENSE_STEP) if dense else ()))


def sample_thumbnails(images: EpisodeImages) -> Thumbnails:
    return {row: thumbnail(images.read(row)) for row in sampled_rows(images.length)}


def sample_histogram(episodes: Sequence[EpisodeImages], count: int, depth: DepthScale | None = None) -> Histogram:
    """Samples up to `count` images evenly from all rows of the episodes. Skips images that cannot be read."""
    histogram, starts = Histogram(depth=depth), np.cumsum([0, *(images.length for images in episodes)])
    count = min(count, starts[-1])
    for row in (int((n + 0.5) * starts[-1] / count) for n in range(count)):
        number = int(starts.searchsorted(row, "right")) - 1
        with suppress(DatasetError):
            histogram.sample(episodes[number].read(int(row - starts[number])))
    return histogram
