"""Finds the numbers and images in a decoded message, and the field path that a profile would use for each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from recorder.meta.format.arrays import Array
from recorder.meta.profile.rig import MAX_PART_SIZE, MAX_WINDOW_VALUES
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, MalformedError, find, flat_numbers
from recorder.sources.images import is_encoded_image
from recorder.sources.stamps import is_pair, stamp_ns

MAX_FIELDS = 256
TOO_MANY = {"...": f"it comes after {MAX_FIELDS} other fields"}
_MAX_DEPTH = 8
_SMALLEST_IMAGE = 16  # pixels per side


class MessageContents(NamedTuple):
    numbers: dict[str, tuple[Any, Array]]  # as sent, and as an array
    images: dict[str, Any]  # still encoded, by camera `key`
    texts: dict[str, list[str]]  # lists of text, which may name joints
    others: dict[str, str]  # a description of each other field


def contents(fields: Fields, hints: Hints) -> MessageContents:
    found = MessageContents({}, dict.fromkeys(islice(hints.cameras or (), MAX_FIELDS)), {}, {})
    for path, names in hints.names.items():
        with suppress(MalformedError):
            sent = find(fields, path)
            _add_value(found, path, [sent.get(name) for name in names] if isinstance(sent, dict) else sent)
    paths = _paths(fields, (), [*hints.skipped, *hints.names])
    for path in islice(paths, MAX_FIELDS):
        try:
            value = find(fields, path)
        except MalformedError:
            found.others[path] = "no profile's path can select it"
            continue
        if not is_image(value):
            _add_value(found, path, value)
        elif hints.cameras is None:
            found.images[path] = value
        elif path not in hints.cameras:
            found.others[path] = "an image that is not among its protocol's cameras"
    if next(paths, None) is not None:
        found.others.update(TOO_MANY)
    return found


def is_under(path: str, above: str) -> bool:
    return not above or path == above or path.startswith(f"{above}.")


def _add_value(found: MessageContents, path: str, value: Any) -> None:
    if isinstance(value, list | tuple) and value and all(isinstance(each, str) for each in value):
        found.texts[path] = list(value)
        found.others[path] = "text"
        return
    try:
        found.numbers[path] = value, _array(value, path)
    except MalformedError:
        if isinstance(value, np.ndarray):
            found.others[path] = f"{value.dtype} {value.shape}, which is no image and too large for a feature"
        elif isinstance(value, bytes | memoryview):
            found.others[path] = "bytes of an unknown type. Send them as an array, with their dtype and shape"
        else:
            found.others[path] = "text" if isinstance(value, str) else "not numbers"


def _array(value: Any, path: str) -> Array:
    if is_pair(value):
        return np.asarray((stamp_ns(value) or 0) / 1e9)
    if not isinstance(value, str | bytes | memoryview):
        with suppress(ValueError):  # lists of several lengths
            if (array := np.asarray(value)).dtype.kind in "biuf" and array.size <= MAX_WINDOW_VALUES:
                return array
    return np.asarray(flat_numbers(value, path, MAX_PART_SIZE), np.float64)


def _paths(value: Any, steps: tuple[str, ...], skipped: Sequence[str]) -> Iterator[str]:
    path = ".".join(steps)
    if steps and path in skipped:
        return
    if isinstance(value, dict) and len(steps) < _MAX_DEPTH:
        if steps and is_pair(value):
            yield path
            if len(value) == 2:
                return
        for key, child in value.items():
            if isinstance(key, str | int):
                yield from _paths(child, (*steps, str(key)), skipped)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _paths(value[0], (*steps, f"0:{len(value)}"), skipped)
    elif isinstance(value, list) and value and is_image(value[0]):
        yield from (f"{path}.{n}" for n in range(len(value)))
    else:
        yield path


def is_image(value: Any) -> bool:
    """An array that is small enough for a feature, such as a tactile pad's, is kept as exact numbers."""
    if isinstance(value, np.ndarray):
        is_pixel_type = value.dtype.kind == "u" and value.dtype.itemsize <= 2
        is_large = value.size > MAX_PART_SIZE
        return is_pixel_type and is_large and value.ndim in (2, 3) and min(value.shape[:2]) >= _SMALLEST_IMAGE
    return is_encoded_image(value)
