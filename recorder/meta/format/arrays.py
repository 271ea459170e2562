"""Validates the values that a program passes for a feature, and finds runs of true flags."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recorder.errors import InputError
from recorder.meta.format.schema import Feature

Array = NDArray[Any]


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
    """Whole numbers must stay exact. Floats may be rounded, but not to infinity."""
    if values.dtype == dtype:
        return True
    with np.errstate(invalid="ignore", over="ignore"):
        stored = values.astype(dtype)
    if stored.dtype.kind == "f":
        return bool(np.count_nonzero(np.isinf(stored)) == np.count_nonzero(np.isinf(values)))
    return bool(stored.tolist() == values.tolist())  # Python compares integers and floats exactly


def runs(flags: Array) -> list[tuple[int, int]]:
    """(start, end) of each run of true flags. The end is exclusive."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
