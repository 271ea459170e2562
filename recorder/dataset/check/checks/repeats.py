"""Finds a camera that ran slower than the rows, where only its images show that."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from recorder.dataset.check.reading.readings import NUMBERS, Readings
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
_LEAST_LEAPS = 3


def check_repeats(readings: Readings) -> None:
    """Reads a short run from the middle of a few episodes."""
    checked = readings.checked
    episodes = [episode for episode in checked.kept if len(episode) >= _ROWS]
    sample = episodes[:: -(-len(episodes) // _EPISODES)] if episodes else []
    for key in (key for key in checked.stored_cameras if not checked.features[key].is_depth):
        runs = []
        for episode in sample:
            with suppress(DatasetError):  # an unreadable image has its own finding
                runs.append(_known_steps(readings, episode, key))
        runs = [steps for steps in runs if len(steps) > 2 * _AROUND]
        if runs and (share := _held_share(runs) or _repeated_share(runs)) >= _NOTABLE_SHARE:
            name, hz = key.removeprefix(IMAGE_PREFIX), checked.fps * (1 - share)
            message = f"{name} shows only about {hz:.{int(hz < 2)}f} new images a second, for {checked.fps:g} rows"
            checked.warn("repeats", message, remedy=Remedy.CAMERA_RATE)


def _known_steps(readings: Readings, episode: Episode, key: str) -> Array:
    run, clip = readings.checked.runs[episode.index], episode.entry.videos.get(key)
    path = clip.path if clip else run.path
    question = readings.key(path, "steps", key, clip and clip.start_s, readings.facts_key(run, False))
    return np.array(readings.answer(NUMBERS, question, partial(_steps, episode, key), path, run.path))


def _steps(episode: Episode, key: str) -> list[float]:
    """The largest change of grey level in each step between frames."""
    rows = np.arange(_ROWS) + (len(episode) - _ROWS) // 2
    times = capture_columns(key.removeprefix(IMAGE_PREFIX))[0]
    if times in episode.dataset.features:  # the recorder has judged the repeats that it knew of
        rows = rows[np.unique(episode[times][rows], return_index=True)[1]]
    if len(rows) <= 2 * _AROUND + 1:
        return []
    images = np.stack([thumbnail(episode.frame(key, row)) for row in rows.tolist()]).astype(np.int16)
    steps: list[float] = np.abs(np.diff(images, axis=0)).max(axis=(1, 2)).tolist()
    return steps


def _repeated_share(runs: Sequence[Array]) -> float:
    """Of the steps while the view moves, the share in which the image stayed the same."""
    steps = np.concatenate([sliding_window_view(each, 2 * _AROUND + 1) for each in runs])
    around = np.minimum(steps[:, :_AROUND].max(axis=1), steps[:, _AROUND + 1 :].max(axis=1))
    repeats = (steps[:, _AROUND] <= _STILL * around)[around >= _MOVING]
    return float(repeats.mean()) if len(repeats) >= _LEAST_STEPS else 0


def _held_share(runs: Sequence[Array]) -> float:
    """For longer holds: the share of steps without a new image, if the view changes only in lone leaps."""
    steps = np.concatenate([sliding_window_view(np.pad(each, _AROUND - 1), 2 * _AROUND - 1) for each in runs])
    moves = steps[steps[:, _AROUND - 1] >= _MOVING]
    lone = (moves > _STILL * moves[:, _AROUND - 1 : _AROUND]).sum(axis=1) == 1
    return 1 - len(moves) / len(steps) if len(moves) >= _LEAST_LEAPS and lone.mean() >= 0.9 else 0
