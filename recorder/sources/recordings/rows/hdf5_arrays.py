"""Finds the arrays of an HDF5 group that have a value for each row, and reads them in slices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, islice
from math import ceil, prod
from typing import Any, Literal

import numpy as np

from recorder.meta.format.schema import MAX_IMAGE_SIDE
from recorder.meta.profile.rig import MAX_PART_SIZE
from recorder.sources.images import JPEG_START, PNG_START
from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES
from recorder.sources.recordings.rows.hdf5_file import DAMAGE, is_elsewhere, is_group, member

DAMAGED = "it is damaged"
MAX_ARRAYS = 256
MAX_CHUNK_BYTES = 256 * 2**20
_MAX_DEPTH = 5
_SLICE_BYTES = 2**21
_SLICE_ROWS = 1024
_SLICE_ROWS_OF_ANY_LENGTH = 4
_LEAST_IMAGE_SIDE = 16
_LEAST_ENCODED_BYTES = 64
_ROWS_TO_FIND_AN_IMAGE = 30

ArrayKind = Literal["numbers", "pixels", "encoded", "depth", "float depth"]


class RowArray:
    """An array whose first axis is the row."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self.rows: int = dataset.shape[0]
        self.shape: tuple[int, ...] = dataset.shape[1:]  # of one row
        self.dtype: np.dtype[Any] = dataset.dtype
        self.size = prod(self.shape)
        self.kind: ArrayKind = "numbers"

    @cached_property
    def written(self) -> int:
        """How many rows were written, from the first on. The library would make up zeros for the others."""
        dataset, chunk = self._dataset, self._dataset.chunks
        if not chunk:
            return self.rows if dataset.id.get_storage_size() else 0
        across = prod(ceil(side / step) for side, step in zip(self.shape, chunk[1:], strict=True))
        starts: Counter[int] = Counter()
        try:
            if dataset.id.get_num_chunks() == across * ceil(self.rows / chunk[0]):
                return self.rows
            dataset.id.chunk_iter(lambda each: starts.update([each.chunk_offset[0]]))
        except DAMAGE:  # its index is damaged, and reading will show where
            return self.rows
        return min(self.rows, next(start for start in count(0, chunk[0]) if starts[start] < across))

    def values(self, rows: int) -> Iterator[Any]:
        """Each row's value, or None if it cannot be read. It ends early if the array does."""
        step, end = self._slice_rows(), min(rows, self.written)
        for start in range(0, end, step):
            stop = min(start + step, end)
            try:
                values = self._dataset[start:stop]
            except DAMAGE:
                values = map(self._one, range(start, stop))
            yield from values

    def has_encoded_images(self) -> bool:
        is_bytes = self.dtype.kind in "OSV" and not self.shape and not self.dtype.names
        if not (is_bytes or (self.dtype == np.uint8 and len(self.shape) == 1 and self.size >= _LEAST_ENCODED_BYTES)):
            return False
        is_readable = False
        for value in map(self._one, range(min(self.written, _ROWS_TO_FIND_AN_IMAGE))):
            if encoded(value).startswith((JPEG_START, PNG_START)):
                return True
            is_readable = is_readable or value is not None
        if not is_readable:
            raise OSError(DAMAGED)
        return False

    def _one(self, row: int) -> Any:
        try:
            return self._dataset[row]
        except DAMAGE:
            return None

    def _slice_rows(self) -> int:
        """Whole chunks where they fit, since a compressed chunk is unpacked for each slice that touches it."""
        if self.dtype.kind == "O":
            return _SLICE_ROWS_OF_ANY_LENGTH
        row_bytes = self.size * self.dtype.itemsize
        rows, chunk = min(max(1, _SLICE_BYTES // row_bytes), _SLICE_ROWS), (self._dataset.chunks or [1])[0]
        return int(max(1, min(ceil(rows / chunk) * chunk, MAX_MESSAGE_BYTES // row_bytes)))


def encoded(value: Any) -> bytes:
    """A row's JPEG or PNG, without the zeros that pad it. Neither ends with one."""
    data = value.tobytes() if isinstance(value, np.ndarray | np.void) else value
    return bytes(data).rstrip(b"\0") if isinstance(data, bytes) else b""


@dataclass
class GroupArrays:
    """By path within the group."""

    rows: int = 0
    arrays: dict[str, RowArray] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each


def find_arrays(group: Any, leading: Collection[str], ignored: Collection[str]) -> GroupArrays:
    """The first of `leading` that exists gives the number of rows."""
    found = GroupArrays()
    for number, (path, node) in enumerate(islice(_walk(group, "", ignored), MAX_ARRAYS + 1)):
        try:
            if number == MAX_ARRAYS:
                found.left_out[path] = f"it and those after it come after {MAX_ARRAYS} other arrays"
            elif isinstance(array := node if isinstance(node, str) else _as_rows(path, node), str):
                found.left_out[path] = array
            elif array:
                found.arrays[path] = array
        except DAMAGE:
            found.left_out[path] = DAMAGED
    lengths = [found.arrays[path].rows for path in leading if path in found.arrays]
    found.rows = next(iter(lengths), 0)
    for path, array in list(found.arrays.items()):
        if abs(array.rows - found.rows) > 1:  # some writers add the observation after the last action
            found.left_out[path] = f"it has {array.rows} rows, not {found.rows}"
            del found.arrays[path]
    return found


def _walk(group: Any, prefix: str, ignored: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Each array, or the reason why that name is not read. Every group counts too, since they may form a circle."""
    names: list[Any] = []
    try:
        names.extend(islice(group, MAX_ARRAYS + 1))
    except DAMAGE:
        yield prefix.rstrip("/") or "/", DAMAGED
    for name in names:
        if not isinstance(name, str) or prefix + name in ignored:
            continue
        try:
            node = member(group, name)
        except DAMAGE:
            yield prefix + name, DAMAGED
            continue
        yield prefix + name, "it is a link, and links are not followed" if node is None else node
        if is_group(node) and prefix.count("/") < _MAX_DEPTH:
            yield from _walk(node, f"{prefix}{name}/", ignored)


def _as_rows(path: str, node: Any) -> RowArray | str | None:
    """A text is the reason to leave it out. None is for what has no rows at all."""
    import h5py

    if not isinstance(node, h5py.Dataset):
        return None
    if is_elsewhere(node):
        return "its values are in another file"
    if not node.shape or not node.size:
        return None
    array, filters = RowArray(node), node.id.get_create_plist()
    if array.size * array.dtype.itemsize > MAX_MESSAGE_BYTES:
        return f"each of its rows is over {MAX_MESSAGE_BYTES // 2**20} MiB"
    if prod(node.chunks or ()) * array.dtype.itemsize > MAX_CHUNK_BYTES:
        return f"each of its chunks is over {MAX_CHUNK_BYTES // 2**20} MiB. Make them smaller with h5repack"
    for code in (filters.get_filter(n)[0] for n in range(filters.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            return f"it needs the HDF5 filter {code}. Set HDF5_PLUGIN_PATH to that filter's folder"
    if not array.written:
        return "it was never written"
    if kind := _kind(path, array):
        array.kind = kind
        return array
    return f"it is {array.dtype} {list(array.shape)}: no image, and not up to {MAX_PART_SIZE} numbers"


def _kind(path: str, array: RowArray) -> ArrayKind | None:
    if array.has_encoded_images():
        return "encoded"
    sides, dtype = sorted(array.shape), array.dtype
    channels = sides.pop(0) if len(sides) == 3 else 1
    is_named = any(word in path.lower() for word in ("image", "rgb", "depth", "cam"))
    is_picture = len(sides) == 2 and _LEAST_IMAGE_SIDE <= sides[0] <= sides[1] <= MAX_IMAGE_SIDE
    if is_picture and (is_named or array.size > MAX_PART_SIZE) and array.shape[1] in sides:
        if dtype == np.uint8 and channels in (1, 3, 4):
            return "pixels"
        if channels == 1 and dtype.name == "uint16":
            return "depth"
        if channels == 1 and dtype.kind == "f" and "depth" in path.lower():
            return "float depth"
    return "numbers" if dtype.kind in "biuf" and dtype.itemsize <= 8 and array.size <= MAX_PART_SIZE else None
