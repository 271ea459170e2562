"""The samples that a message holds for a window, and how long a window must be to keep them all."""

from __future__ import annotations

from contextlib import suppress
from math import ceil, prod

import numpy as np

from recorder.meta.format.arrays import Array, fits
from recorder.meta.profile.rig import MAX_WINDOW_VALUES
from recorder.sources.fields import Fields, MalformedError, find, numbers

RATE_FIELD = "rate_hz"
_RATE_FIELDS = (RATE_FIELD, "sample_rate", "samplerate", "sampling_rate")
ROWS_COVERED = 2.1  # two rows are twice as far apart as usual when the lead skips a sample


def window_for(rate_hz: float, fps: float) -> int:
    """A window that keeps every sample of a stream. `rate_hz` counts samples, not messages."""
    return ceil(ROWS_COVERED * rate_hz / fps)


def samples(fields: Fields, path: str, shape: tuple[int, ...], dtype: str) -> Array:
    """The field's one sample or its block of them, as (samples, values). Floats keep their full precision."""
    sent, width = find(fields, path), prod(shape)
    kind = "float64" if dtype.startswith("float") else dtype
    try:
        values = np.asarray(sent)
    except ValueError:  # lists of several lengths, as in `position,orientation`
        values = np.asarray(None)
    if values.dtype.kind not in "biuf":
        return np.array([numbers(fields, path, width, dtype)], kind)
    is_one = values.size == width and (len(shape) == 1 or _sides(values.shape) in (_sides(shape), [width]))
    is_block = values.shape[1:] in (shape, (width,)) or (values.ndim == 1 and (width == 1 or not values.size))
    if not (is_one or is_block) or values.size > MAX_WINDOW_VALUES:
        raise MalformedError(f"{path!r} has shape {list(values.shape)}, and the profile says {list(shape)}")
    if kind != "float64" and not fits(values, kind):
        raise MalformedError(f"{path!r} holds a value that is not {dtype}")
    return values.astype(kind, copy=False).reshape(-1, width)


def sample_rate_hz(fields: Fields, path: str) -> float | None:
    """The rate that a message gives for its block, beside the block or at the top."""
    for parent in (path.rpartition(".")[0], ""):
        with suppress(MalformedError):
            place = find(fields, parent) if parent else fields
            name = isinstance(place, dict) and next((name for name in _RATE_FIELDS if name in place), None)
            if name and 1e-3 <= (hz := numbers(place, name, 1)[0]) <= 1e9:
                return float(hz)
    return None


def _sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]
