"""Finds a camera that ran slower than the rows, where only its images show that."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.read.dataset import Episode
from recorder.errors import DatasetError
from recorder.media.thumbnails import thumbnail
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import IMAGE_PREFIX, capture_columns

_EPISODES, _ROWS = 4, 48
_AROUND = 5  # steps on each side
_MOVING = 12  # grey levels; a codec's noise stays well below
_STILL = 1 / 3  # of the steps around it
_LEAST_STEPS = 30
_NOTABLE_SHARE = 1 / 3


def check_repeats(checked: CheckedDataset) -> None:
    """Reads a short run from the middle of a few episodes."""
    episodes = [episode for episode in checked.kept if len(episode) >= _ROWS]
    sample = episodes[:: -(-len(episodes) // _EPISODES)] if episodes else []
    for key in (key for key in checked.stored_cameras if not checked.features[key].is_depth):
        repeats: list[bool] = []
        for episode in sample:
            with suppress(DatasetError):  # an unreadable image has its own finding
                repeats += _repeats(episode, key).tolist()
        if len(repeats) >= _LEAST_STEPS and (share := np.mean(repeats)) >= _NOTABLE_SHARE:
            name, hz = key.removeprefix(IMAGE_PREFIX), checked.fps * (1 - share)
            message = f"{name} shows only about {hz:.0f} new images a second, for {checked.fps:g} rows"
            checked.warn("repeats", message, remedy=Remedy.CAMERA_RATE)


def _repeats(episode: Episode, key: str) -> Array:
    """For each step between frames while the view moves: whether the image stayed the same."""
    rows = np.arange(_ROWS) + (len(episode) - _ROWS) // 2
    times = capture_columns(key.removeprefix(IMAGE_PREFIX))[0]
    if times in episode.dataset.features:  # the recorder has judged the repeats that it knew of
        rows = rows[np.unique(episode[times][rows], return_index=True)[1]]
    if len(rows) <= 2 * _AROUND + 1:
        return np.zeros(0, bool)
    images = np.stack([thumbnail(episode.frame(key, row)) for row in rows.tolist()]).astype(np.int16)
    steps = sliding_window_view(np.abs(np.diff(images, axis=0)).max(axis=(1, 2)), 2 * _AROUND + 1)
    around = np.minimum(steps[:, :_AROUND].max(axis=1), steps[:, _AROUND + 1 :].max(axis=1))
    repeats: Array = (steps[:, _AROUND] <= _STILL * around)[around >= _MOVING]
    return repeats
