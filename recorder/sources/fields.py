"""Named values in a decoded message."""

from __future__ import annotations

import re
from array import array
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from recorder.errors import suggest
from recorder.meta.profile.rig import MAX_PART_SIZE

Fields = Mapping[Any, Any]
_INTEGER_RANGE = {"bool": (0, 1), "uint8": (0, 255)} | {f"int{n + 1}": (-(2**n), 2**n - 1) for n in (15, 31, 63)}
_FLOAT = frozenset([float])
_NESTED = (list, tuple, np.ndarray, np.generic)
_INDEX = re.compile(r"\d{1,9}")
_SEVERAL = re.compile(r"(\d{0,4}):(\d{0,4})|\d{1,9}(,\d{1,9})+")


class MalformedError(ValueError):
    """A message is not what the profile describes. It is counted and skipped."""


class AbsentError(MalformedError):
    """A field is not in this message."""


class OtherSenderError(AbsentError):
    """The message has none of the profile's joints, so it is most likely from another publisher of the topic."""


def find(fields: Fields, path: str) -> Any:
    """A key, or a dotted path through maps and lists: `imu.quat`, `motors.0.q`, `motors.0:29.q`, `position.x,y,z`."""
    return fields[path] if path in fields else _follow(fields, path.split("."), path)


def _follow(value: Any, steps: Sequence[str], path: str) -> Any:
    if not steps:
        return value
    step = steps[0]
    if isinstance(value, dict):
        for taken in range(1, len(steps) + 1):  # a key may hold dots itself, as LeRobot's `elbow.pos` does
            if (key := ".".join(steps[:taken])) in value:
                try:
                    return _follow(value[key], steps[taken:], path)
                except AbsentError:
                    if not any(".".join(steps[:more]) in value for more in range(taken + 1, len(steps) + 1)):
                        raise
        if _INDEX.fullmatch(step) and int(step) in value:  # msgpack allows numbers as keys
            return _follow(value[int(step)], steps[1:], path)
        if "," in step:
            found = [_follow(value, [key.strip(), *steps[1:]], path) for key in step.split(",")]
            if any(isinstance(each, _NESTED) for each in found):
                return [each if isinstance(each, _NESTED) else [each] for each in found]
            return found
    elif type(value) in (list, tuple) or (isinstance(value, np.ndarray) and value.ndim > 0):
        if _INDEX.fullmatch(step) and int(step) < len(value):
            return _follow(value[int(step)], steps[1:], path)
        if (chosen := several(step, len(value))) is not None:
            try:
                if isinstance(value, np.ndarray) and len(steps) == 1:
                    return value[chosen]
                if len(steps) == 1:
                    return [value[n] for n in chosen]
                return [_follow(value[n], steps[1:], path) for n in chosen]
            except IndexError:
                raise MalformedError(f"{path!r} reaches past the {len(value)} values that were sent") from None
    raise AbsentError(f"it has no field {path!r}. {offer(step, value)}")


def several(step: str, length: int) -> list[int] | None:
    """The list indices that a path step such as `0:29` or `3,4,0` selects. None for other steps."""
    if not (match := _SEVERAL.fullmatch(step)):
        return None
    if match[3]:
        return list(map(int, step.split(",")))
    return list(range(int(match[1] or 0), int(match[2] or min(length, MAX_PART_SIZE + 1))))


def offer(wanted: str, found: Any) -> str:
    """Suggests one of the message's keys. They come from a socket, so their number and length are limited."""
    keys = [key[:40] for key in islice(found, 40) if isinstance(key, str)] if isinstance(found, dict) else []
    return suggest(wanted, keys) if keys else ""


def numbers(fields: Fields, path: str, size: int, dtype: str = "float64") -> list[Any]:
    """The field's values as a flat list, exactly as sent. It may hold a number, an array or nested lists."""
    sent = find(fields, path)
    flat = sent if type(sent) is list else [sent]
    if not _FLOAT.issuperset(map(type, flat)):
        flat = flat_numbers(sent, path, size)
    if len(flat) != size:
        raise _wrong_size(path, len(flat), size)
    if dtype in _INTEGER_RANGE:
        low, high = _INTEGER_RANGE[dtype]
        if not all(low <= number <= high and number == int(number) for number in flat):
            raise MalformedError(f"{path!r} holds a value that is not {dtype}")
    return flat


def flat_numbers(value: Any, path: str, at_most: int) -> list[Any]:
    flat = value if type(value) is list else [value]
    try:
        while flat and isinstance(flat[0], _NESTED):
            # Counted first, since an array may be as large as an image.
            if (found := sum(getattr(row, "size", 0) for row in flat)) > at_most:
                raise _wrong_size(path, found, at_most)
            flat = list(chain.from_iterable(map(_elements, flat)))
        if np.ndarray in map(type, flat):
            raise TypeError
        array("d", flat)
    except (TypeError, OverflowError):
        raise MalformedError(f"{path!r} does not hold numbers") from None
    if len(flat) > at_most:
        raise _wrong_size(path, len(flat), at_most)
    return flat


def _elements(row: Any) -> list[Any]:
    if isinstance(row, np.ndarray | np.generic):
        return list(row.ravel().tolist())
    return list(row) if type(row) in (list, tuple) else [None]


def _wrong_size(path: str, found: int, size: int) -> MalformedError:
    return MalformedError(f"{path!r} has {found} values, and the profile says {size}")
