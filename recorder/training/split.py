"""Which episodes are held out. Each is judged alone, so none changes sides as the dataset grows."""

from __future__ import annotations

import hashlib

import numpy as np

from recorder.dataset.reader import Episode
from recorder.meta.arrays import Array


def has_own_id(episode: Episode) -> bool:
    """The ids of other tools' episodes are derived from their files, and change when a shared file grows."""
    return episode.id.startswith("t")


def is_held_out(episode: Episode, values: Array, share: float) -> bool:
    identity = episode.id.encode() if has_own_id(episode) else np.nan_to_num(values.astype("<f4")).tobytes()
    return int.from_bytes(hashlib.sha256(identity).digest()[:8], "big") < share * 2**64
