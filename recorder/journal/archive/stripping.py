"""Takes the images out of a message, also those that no camera of the profile records."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import msgpack
import numpy as np

from recorder.sources.fields import Fields
from recorder.sources.images import is_encoded_image

_LEAST_IMAGE_SIDE = 48  # smaller arrays are signals, such as a tactile pad's
_CONTAINERS = (dict, list, tuple)


class Stripper:
    def __init__(self, camera_keys: Collection[str], used_fields: Collection[str]) -> None:
        self._camera_keys = {path for key in camera_keys for path in (key, f"images.{key}")}
        self._used = [f"{path}." for path in used_fields]
        self._found = 0

    def packed(self, fields: Fields) -> bytes | None:
        """The fields as msgpack, with each image emptied. None if there is no image."""
        self._found = 0
        stripped = self._strip(fields, "")
        return msgpack.packb(stripped, default=_plain, unicode_errors="replace") if self._found else None

    def _strip(self, value: Any, path: str) -> Any:
        """`path` is empty, or ends with a dot."""
        if isinstance(value, dict):
            return {key: self._strip(inner, f"{path}{key}.") for key, inner in value.items()}
        if isinstance(value, _CONTAINERS):
            if value and isinstance(value[0], int | float):
                return value
            return [self._strip(inner, f"{path}{n}.") for n, inner in enumerate(value)]
        if (path[:-1] in self._camera_keys or _is_image(value)) and not any(u.startswith(path) for u in self._used):
            self._found += 1
            return None if isinstance(value, np.ndarray) else "" if isinstance(value, str) else b""
        return value


def _is_image(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return sum(side >= _LEAST_IMAGE_SIDE for side in value.shape) >= 2
    return is_encoded_image(value)


def _plain(value: Any) -> Any:
    """An array gets msgpack-numpy's form."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {b"nd": True, b"type": value.dtype.str, b"kind": b"", b"shape": value.shape, b"data": value.tobytes()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return float(value) if isinstance(value, int) else repr(value)  # JSON's whole numbers may be over 64 bits
