"""Validates the values that a program passes for a feature, and finds runs of true flags."""

from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recorder.errors import InputError
from recorder.meta.format.schema import Feature

Array = NDArray[Any]
_FLOATS_EXACT_TO = {2: 2**11, 4: 2**24, 8: 2**53}  # by size in bytes: they hold every whole number up to this


def as_array(value: Any, key: str) -> Array:
    try:
        if hasattr(value, "detach"):  # a torch tensor, on any device; NumPy has no bfloat16
            value = (value.float() if "bfloat" in str(value.dtype) else value).detach().cpu()
        values = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"Feature {key!r} is not an array: {error}") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"Feature {key!r} must hold numbers, not {value!r:.40}.")
    return values


def check_numbers(values: Array, key: str, feature: Feature) -> Array:
    if values.shape != feature.shape and (values.shape, feature.shape) != ((), (1,)):
        raise InputError(f"Feature {key!r} has shape {values.shape}, but was declared as {feature.shape}.")
    if not fits(values, feature.dtype):
        raise InputError(f"Feature {key!r} is {feature.dtype}, which cannot hold {values.tolist()!r:.60}.")
    return values


def fits(values: Array, dtype: str) -> bool:
    """An integer or bool type must hold the values exactly. A float type may round them, but not to infinity."""
    if values.dtype == dtype:
        return True
    with np.errstate(invalid="ignore", over="ignore"):
        stored = values.astype(dtype)
    if stored.dtype.kind == "f":
        return bool(np.count_nonzero(np.isinf(stored)) == np.count_nonzero(np.isinf(values)))
    return bool(stored.tolist() == values.tolist())  # Python compares integers and floats exactly


def loses_whole_digits(sent: Any, stored: Array) -> bool:
    """Whether the floats in `stored` are off by 1 or more, as a large count or a Unix time is in float32."""
    large = np.abs(stored) >= _FLOATS_EXACT_TO[stored.itemsize]
    if not np.count_nonzero(large):
        return False
    pairs = zip(np.asarray(sent, object)[large], stored[large].tolist(), strict=True)
    return any(isfinite(after) and abs(int(before) - int(after)) >= 1 for before, after in pairs)


def dtype_for(value: Any, values: Array) -> str:
    """The column type for a field whose first `value` is the array `values`.

    Python's own integers count as floats while float32 holds them: a first 0 does not show that later ones are whole.
    """
    kind, is_typed = values.dtype.kind, hasattr(value, "dtype")
    if kind == "b":
        return "bool"
    if kind in "iu" and is_typed:
        return "int32" if np.can_cast(values.dtype, np.int32) else "int64"
    floats = np.abs(values.astype(np.float64))
    if not np.count_nonzero(np.isfinite(floats) & (floats > _FLOATS_EXACT_TO[4])):
        return "float32"
    return "int64" if kind in "iu" else "float32" if values.dtype == np.float32 else "float64"


def first_sightings(times: Array) -> Array:
    """For the times of a window's samples, as (rows, samples): true where a sample appears for the first time."""
    flat = times.ravel()
    is_new: Array = flat > np.concatenate([[0], np.maximum.accumulate(flat)[:-1]])
    return is_new.reshape(times.shape[:2])


def runs(flags: Array) -> list[tuple[int, int]]:
    """(start, end) of each run of true flags. The end is exclusive."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
