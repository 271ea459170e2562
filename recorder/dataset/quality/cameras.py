"""Measures a camera in two steps: from its images alone, and then against the robot's motion."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recorder.media.thumbnails import Thumbnails
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.measures import CameraMeasures

_BLACK_LEVEL, _BLACK_AREA = 16, 0.99
_BLOWN_LEVEL, _BLOWN_AREA = 247, 0.8
_CODEC_NOISE = 2  # levels by which two thumbnails of the same image may differ after video encoding
_FEWEST_HOLDS = 3  # an image that stands still once or twice may show a place that the robot has left
_MOVED, _MOVED_FAR = 0.05, 0.3  # of a column's range

Pause = tuple[int, int]  # the first and the last row of a run of equal images


class ImageFacts(NamedTuple):
    """What a sample of one camera's images shows. `black` and `blown` are shares of the sample."""

    black: float
    blown: float
    frozen: bool
    pauses: list[Pause]
    always_pauses: bool  # at most one image is seen only once
    rows: int  # from the first image to the last


def image_facts(thumbnails: Thumbnails, from_video: bool) -> ImageFacts:
    """Set `from_video` if the images have been through a lossy codec."""
    rows, noise = list(thumbnails), _CODEC_NOISE * from_video
    images = np.array(list(thumbnails.values()), np.int16).reshape(len(rows), -1)
    starts = [0]  # where each run of equal images starts
    for n in range(1, len(rows)):
        if np.abs(images[n] - images[starts[-1]]).max() > noise:
            starts.append(n)
    pauses = [(rows[first], rows[after - 1]) for first, after in pairwise([*starts, len(rows)]) if after - first > 1]

    def share(pixels: Array, area: float) -> float:
        return rounded(sum(count / pixels.shape[1] >= area for count in pixels.sum(axis=1).tolist()) / len(rows))

    black, blown = share(images <= _BLACK_LEVEL, _BLACK_AREA), share(images >= _BLOWN_LEVEL, _BLOWN_AREA)
    is_frozen = len(starts) == 1 and len(rows) > 2
    return ImageFacts(black, blown, is_frozen, pauses, len(starts) <= len(pauses) + 1, rows[-1] - rows[0])


def pauses_of(cameras: Iterable[ImageFacts]) -> list[Pause]:
    return sorted({pause for camera in cameras for pause in camera.pauses})


def motion_during(pauses: Iterable[Pause], positions: Mapping[str, Array]) -> dict[Pause, float]:
    """How far the robot moved in each pause, as a share of a column's range."""
    spans = [(values, span) for values in positions.values() if (span := np.ptp(values, axis=0).max())]
    return {
        (first, last): max((float(np.ptp(v[first : last + 1], axis=0).max() / span) for v, span in spans), default=0)
        for first, last in pauses
    }


def camera_measures(facts: ImageFacts, motion: Mapping[Pause, float], row_s: float) -> CameraMeasures:
    stuck = [last - first for first, last in facts.pauses if motion[first, last] > _MOVED_FAR]
    held = [last - first for first, last in facts.pauses if motion[first, last] > _MOVED]
    return CameraMeasures(
        black=facts.black,
        blown=facts.blown,
        frozen=facts.frozen,
        stuck_s=rounded(max(stuck, default=0) * row_s),
        held=rounded(sum(held) / facts.rows) if len(held) >= _FEWEST_HOLDS and facts.always_pauses else 0,
    )


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
