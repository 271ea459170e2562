"""Named values in a decoded message."""

from __future__ import annotations

import re
from array import array
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from recorder.errors import suggest

Fields = Mapping[Any, Any]
_INTEGER_RANGE = {"bool": (0, 1), "int32": (-(2**31), 2**31 - 1), "int64": (-(2**63), 2**63 - 1)}
_LATEST_STAMP_S = 9e9  # as nanoseconds it still fits 64 bits
_SEVERAL = re.compile(r"(\d{0,4}):(\d{0,4})|\d+(,\d+)+")


class MalformedError(ValueError):
    """A message is not what the profile describes. It is counted and skipped."""


class AbsentError(MalformedError):
    """A field is not in this message."""


def find(fields: Fields, path: str) -> Any:
    """A key, or a dotted path through maps and lists: `imu.quat`, `motors.0.q`, `motors.0:29.q`, `hand.3,4,0`."""
    return fields[path] if path in fields else _follow(fields, path.split("."), path)


def _follow(value: Any, steps: Sequence[str], path: str) -> Any:
    for done, step in enumerate(steps, 1):
        is_list = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif is_list and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        elif is_list and (several := _SEVERAL.fullmatch(step)):
            chosen = (
                map(int, step.split(",")) if several[3] else range(int(several[1] or 0), int(several[2] or len(value)))
            )
            try:
                if isinstance(value, np.ndarray) and done == len(steps):
                    return value[list(chosen)]
                return [_follow(value[n], steps[done:], path) for n in chosen]
            except IndexError:
                raise MalformedError(f"{path!r} reaches past the {len(value)} values that were sent") from None
        else:
            raise AbsentError(f"it has no field {path!r}. {offer(step, value)}")
    return value


def offer(wanted: str, found: Any) -> str:
    """What a message has instead. Its keys are a stranger's, so they are cut to size."""
    keys = [key[:40] for key in islice(found, 40) if isinstance(key, str)] if isinstance(found, dict) else []
    return suggest(wanted, keys) if keys else ""


def numbers(fields: Fields, path: str, size: int, dtype: str = "float64") -> list[Any]:
    """A number, an array or nested lists of numbers: flat, and exactly as sent."""
    value = find(fields, path)
    if isinstance(value, np.ndarray | np.generic):
        _require_size(path, value.size, size)
        value = value.ravel().tolist()
    flat = value if type(value) is list else [value]
    try:
        while flat and type(flat[0]) is list:
            flat = list(chain.from_iterable(row if type(row) is list else [None] for row in flat))
        if np.ndarray in map(type, flat):
            raise TypeError
        array("d", flat)
    except (TypeError, OverflowError):
        raise MalformedError(f"{path!r} does not hold numbers") from None
    _require_size(path, len(flat), size)
    if dtype in _INTEGER_RANGE:
        low, high = _INTEGER_RANGE[dtype]
        if not all(low <= number <= high and number == int(number) for number in flat):
            raise MalformedError(f"{path!r} holds a value that is not {dtype}")
    return flat


def _require_size(path: str, found: int, size: int) -> None:
    if found != size:
        raise MalformedError(f"{path!r} has {found} values, and the profile says {size}")


def stamp_ns(seconds: Any) -> int | None:
    """None for 0, which publishers send when they have no time."""
    if type(seconds) not in (int, float) or not abs(seconds) < _LATEST_STAMP_S:
        raise MalformedError("its time is not a number of seconds")
    return round(seconds * 1e9) or None
