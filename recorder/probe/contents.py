"""Finds the numbers and images in a decoded message, and the field path that a profile would use for each."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from recorder.meta.profile.rig import MAX_PART_SIZE
from recorder.sources.discovery import Hints
from recorder.sources.fields import Fields, MalformedError, find, flat_numbers
from recorder.sources.images import is_encoded_image
from recorder.sources.stamps import is_pair, stamp_ns

MAX_FIELDS = 256
_MAX_DEPTH = 8
_SMALLEST_IMAGE = 16  # pixels per side; a smaller array is a table of numbers


class MessageContents(NamedTuple):
    numbers: dict[str, list[Any]]
    images: dict[str, Any]  # still encoded, by camera `key`
    others: dict[str, str]  # a description of each other field


def contents(fields: Fields, hints: Hints) -> MessageContents:
    found = MessageContents({}, {}, {})
    found.images.update(dict.fromkeys(islice(hints.cameras or (), MAX_FIELDS)))
    for path, names in hints.names.items():
        with suppress(MalformedError):
            sent = find(fields, path)
            _add_value(found, path, [sent.get(name) for name in names] if isinstance(sent, dict) else sent)
    for path in islice(_paths(fields, ()), MAX_FIELDS):
        if any(is_under(path, above) for above in (*hints.skipped, *hints.names)):
            continue
        with suppress(MalformedError):  # a profile's path cannot select this field
            value = find(fields, path)
            if not _is_image(value):
                _add_value(found, path, value)
            elif hints.cameras is None:  # otherwise an image outside them is a copy
                found.images[path] = value
    return found


def is_under(path: str, above: str) -> bool:
    return path == above or path.startswith(f"{above}.")


def _add_value(found: MessageContents, path: str, value: Any) -> None:
    try:
        found.numbers[path] = (
            [(stamp_ns(value) or 0) / 1e9] if is_pair(value) else flat_numbers(value, path, MAX_PART_SIZE)
        )
    except MalformedError:
        if isinstance(value, np.ndarray):
            found.others[path] = f"{value.dtype} {value.shape}, which is neither an image nor a short vector"
        else:
            found.others[path] = f"text {value[:40]!r}" if isinstance(value, str) else type(value).__name__


def _paths(value: Any, steps: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, dict) and len(steps) < _MAX_DEPTH and not is_pair(value):
        for key, child in value.items():
            if isinstance(key, str):
                yield from _paths(child, (*steps, key))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        yield from _paths(value[0], (*steps, f"0:{len(value)}"))
    elif isinstance(value, list) and value and _is_image(value[0]):
        yield from (".".join((*steps, str(n))) for n in range(len(value)))
    else:
        yield ".".join(steps)


def _is_image(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        is_pixel_type = value.dtype.kind == "u" and value.dtype.itemsize <= 2
        return is_pixel_type and value.ndim in (2, 3) and min(value.shape[:2]) >= _SMALLEST_IMAGE
    return is_encoded_image(value)
