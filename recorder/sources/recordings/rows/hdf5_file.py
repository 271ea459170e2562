"""Opens an HDF5 file, also one that is cut short, and reads its groups and attributes. No other file is read."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.extras import require_extra

# h5py turns each class of the library's errors into one of these.
DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError)
_SUFFIXES = (".hdf5", ".h5", ".hdf")
_WHOLE_SIZE = re.compile(r"truncated file.*stored_eof = (\d+)")
_MAX_TEXT_BYTES = 2**20


def is_hdf5(path: Path) -> bool:
    """By name, so that a ruined file is reported and not passed over."""
    return path.suffix.lower() in _SUFFIXES and path.is_file()


class _CutFile(io.FileIO):
    """Claims its whole size, without which the library refuses it. Reading the lost part fails, and gives no zeros."""

    whole_size = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        return super().seek(self.whole_size + offset) if whence == io.SEEK_END else super().seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int:
        if super().readinto(buffer) != len(buffer):
            raise OSError("the file is cut short")
        return len(buffer)


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Gives the root group. Damage that the caller does not catch becomes an InputError."""
    require_extra("hdf5", "h5py")
    import h5py

    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise InputError(f"{path} is only a Git LFS pointer. Fetch its content with `git lfs pull`.")
    try:
        with ExitStack() as held:
            try:
                root = h5py.File(path, "r", locking="best-effort", rdcc_nbytes=0)  # each chunk is read once
            except BlockingIOError:
                raise InputError(f"{path} is open for writing in another program. Wait until that ends.") from None
            except OSError as error:
                if not (whole := _WHOLE_SIZE.search(str(error))):
                    raise
                cut = held.enter_context(_CutFile(path))
                cut.whole_size = int(whole[1])
                root = h5py.File(cut, "r", rdcc_nbytes=0)
            yield held.enter_context(root)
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
