"""Named values in a decoded message."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from itertools import chain
from typing import Any

from recorder.errors import suggest

Fields = Mapping[Any, Any]
_INTEGER_RANGE = {"bool": (0, 1), "int32": (-(2**31), 2**31 - 1), "int64": (-(2**63), 2**63 - 1)}
_LATEST_STAMP_S = 9e9  # as nanoseconds it still fits 64 bits


class MalformedError(ValueError):
    """A message is not what the profile describes. It is counted and skipped."""


class AbsentError(MalformedError):
    """A field is not in this message."""


def find(fields: Fields, path: str) -> Any:
    """A key, or a dotted path through maps and lists, as in `imu.quat` or `motors.0.q`."""
    if path in fields:
        return fields[path]
    value: Any = fields
    for step in path.split("."):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            raise AbsentError(f"it has no field {path!r}. {offer(step, value)}")
    return value


def offer(wanted: str, found: Any) -> str:
    """What a message has instead. Its keys are a stranger's, so they are cut to size."""
    keys = [str(key)[:40] for key, _ in zip(found, range(20), strict=False)] if isinstance(found, dict) else []
    return suggest(wanted, keys) if keys else ""


def numbers(fields: Fields, path: str, size: int, dtype: str) -> list[Any]:
    """A number or nested lists of them, flat, exactly as sent."""
    value = find(fields, path)
    flat = value if type(value) is list else [value]
    try:
        while flat and type(flat[0]) is list:
            flat = list(chain.from_iterable(row if type(row) is list else [None] for row in flat))
        array("d", flat)
    except (TypeError, OverflowError):
        raise MalformedError(f"{path!r} does not hold numbers") from None
    if len(flat) != size:
        raise MalformedError(f"{path!r} has {len(flat)} values, and the profile says {size}")
    if dtype in _INTEGER_RANGE:
        low, high = _INTEGER_RANGE[dtype]
        if not all(low <= number <= high and number == int(number) for number in flat):
            raise MalformedError(f"{path!r} holds a value that is not {dtype}")
    return flat


def stamp_ns(seconds: Any) -> int | None:
    """None for 0, which publishers send when they have no time."""
    if type(seconds) not in (int, float) or not abs(seconds) < _LATEST_STAMP_S:
        raise MalformedError("its time is not a number of seconds")
    return round(seconds * 1e9) or None
