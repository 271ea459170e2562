"""Opens an HDF5 file, also one that is cut short, and reads its groups and attributes. No other file is read."""

from __future__ import annotations

import atexit
import fcntl
import io
import json
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.extras import require_extra

# h5py turns each class of the library's errors into one of these.
DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError)
_SUFFIXES = (".hdf5", ".h5", ".hdf")
_ANY_SIZE = 2**62
_LFS_POINTER = b"version https://git-lfs"
_HEAP_START = b"GCOL\x01"
_HEAP_ENTRY = struct.Struct("<H6xQ")  # its number and size. The heap's own header has its size in the same place
_MAX_TEXT_BYTES = 2**20


def is_hdf5(path: Path) -> bool:
    """By name, so that a ruined file is reported and not passed over."""
    return path.suffix.lower() in _SUFFIXES and path.is_file()


class _CheckedFile(io.FileIO):
    """The library reads through this. On its own it refuses a cut file, and never returns from a zeroed heap."""

    _at = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._at = _ANY_SIZE + offset if whence == io.SEEK_END else offset
        return self._at

    def tell(self) -> int:
        return self._at

    def readinto(self, buffer: Any, /) -> int:
        view = memoryview(buffer)
        if os.preadv(self.fileno(), [view], self._at) != len(view):
            raise OSError("it ends too early")
        if bytes(view[: len(_HEAP_START)]) == _HEAP_START:
            self._check_heap()
        self._at += len(view)
        return len(view)

    def _check_heap(self) -> None:
        """A global heap holds texts and rows of any length. Its entries must lead to its end."""
        at, end = self._at + _HEAP_ENTRY.size, self._at + self._heap_entry(self._at)[1]
        while at + _HEAP_ENTRY.size <= end:
            number, size = self._heap_entry(at)
            step = _HEAP_ENTRY.size + (size + 7) // 8 * 8 if number else size  # entry 0 is the free space
            if step < _HEAP_ENTRY.size or at + step > end:
                raise OSError("a heap is damaged")
            at += step

    def _heap_entry(self, at: int) -> tuple[int, int]:
        return _HEAP_ENTRY.unpack(os.pread(self.fileno(), _HEAP_ENTRY.size, at).ljust(_HEAP_ENTRY.size, b"\0"))


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Gives the root group. Damage that the caller does not catch becomes an InputError."""
    require_extra("hdf5", "h5py")
    import h5py

    with _CheckedFile(path) as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(f"{path} is only a Git LFS pointer. Fetch its content with `git lfs pull`.")
        if _is_being_written(file):
            raise InputError(f"{path} is open for writing in another program. Wait until that ends.")
        with _explained(path), h5py.File(file, "r", rdcc_nbytes=0) as root:  # no cache, as each chunk is read once
            atexit.register(close := root.close)  # the library would crash if it closed the file after Python's end
            try:
                yield root
            finally:
                atexit.unregister(close)


def _is_being_written(file: io.FileIO) -> bool:
    """The library's writers hold this lock, where the file system has locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        cause = str(error).strip("'\"").rpartition("(")[2].rstrip(")")[:100]
        raise InputError(f"{path} is damaged, or is not HDF5 ({cause}). Copy it again, or leave it out.") from None


def member(group: Any, path: str) -> Any:
    """The group or array at `path`. None if there is none, or if a link leads there: it may lead to another file."""
    import h5py

    for name in path.split("/"):
        if not isinstance(group, h5py.Group) or not group.id.links.exists(name.encode()):
            return None
        if group.id.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            return None
        group = group[name]
    return group


def is_group(node: Any) -> bool:
    import h5py

    return isinstance(node, h5py.Group)


def is_elsewhere(array: Any) -> bool:
    """Ask this first: even a virtual array's shape may be read from other files."""
    return bool(array.is_virtual or array.external)


def attribute(node: Any, *names: str) -> Any:
    """The first of these attributes that is one number or one text."""
    for name in names:
        with suppress(*DAMAGE):
            if name in node.attrs and node.attrs.get_id(name).shape in ((), (1,)):
                return _plain(node.attrs[name])
    return None


def json_attribute(node: Any, *names: str) -> Any:
    try:
        return json.loads(attribute(node, *names))
    except (TypeError, ValueError, RecursionError):
        return None


def first_text(group: Any, *names: str) -> Any:
    """The first value of the first of these arrays that holds text."""
    import h5py

    for name in names:
        with suppress(*DAMAGE):
            array = member(group, name)
            is_text = isinstance(array, h5py.Dataset) and h5py.check_string_dtype(array.dtype)
            if is_text and not is_elsewhere(array) and array.size and array.dtype.itemsize <= _MAX_TEXT_BYTES:
                return _plain(array[(0,) * array.ndim])
    return None


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.ndarray | np.generic) else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value
