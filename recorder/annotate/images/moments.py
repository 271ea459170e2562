"""Chooses the rows to look at. They depend on no other take, so they stay the same when the dataset grows."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from recorder.annotate.motion.joints import smoothed
from recorder.dataset.quality.measure import fill_non_finite
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.content import identifying_columns

_FEWEST, _MOST = 2, 8  # between the first row and the last
_SHARE_OF_REAL_TIME = 0.0035  # that looking may take
_PICTURE_S, _PIXEL_S = 0.0015, 0.0025 / (640 * 480)  # the cost of one picture
_BY_TIME = 0.1  # the rest of the spacing follows the motion


def moments_of(episode: Episode, cameras: Sequence[str]) -> list[int]:
    """The first row, the last, and rows at equal steps of the motion. Each take's steps begin at another offset."""
    cost_s = sum(_PICTURE_S + _PIXEL_S * prod(episode.dataset.features[key].shape) / 3 for key in cameras)
    count = int(np.clip(_SHARE_OF_REAL_TIME * episode.seconds / cost_s - 2, _FEWEST, _MOST))
    offset = 0.2 + 0.7 * (len(episode) * 0.6180339887 % 1)
    between = np.searchsorted(_travelled(episode), (np.arange(count) + offset) / count)
    return sorted({0, *between.clip(0, len(episode) - 1).tolist(), len(episode) - 1})


def _travelled(episode: Episode) -> Array:
    """Rises from 0 to 1."""
    columns = episode.columns(identifying_columns(episode.dataset.features)).values()
    values = np.hstack([np.zeros((len(episode), 1)), *(each.reshape(len(episode), -1) for each in columns)])
    values = smoothed(fill_non_finite(values), episode.dataset.fps)
    ranges = np.ptp(values, axis=0)
    units = np.maximum(ranges, np.quantile(ranges, 0.75)) + 1e-12  # a joint that only trembles counts for little
    travelled = np.linalg.norm(np.diff(values / units, axis=0, prepend=values[:1] / units), axis=1).cumsum()
    travelled = travelled / max(travelled[-1], 1e-12) + np.linspace(0, _BY_TIME, len(episode))
    return np.asarray(travelled / travelled[-1])
