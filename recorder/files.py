"""File operations that differ between systems: syncing, locking and linking."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

# What macOS answers on SMB, WebDAV and other filesystems that lack F_FULLFSYNC.
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)
_PIECE_BYTES = 2**22


def sync_descriptor(descriptor: int) -> None:
    """All syncs use this function, because on macOS `fsync` leaves the data in the drive's cache."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)


def is_at(descriptor: int, path: Path) -> bool:
    """Whether the open file is the file at `path`."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except (FileNotFoundError, NotADirectoryError):
        return False


def path_of(descriptor: int) -> Path | None:
    """The current path of an open file. None if the file was deleted, or the system cannot tell."""
    try:
        if hasattr(fcntl, "F_GETPATH"):
            path = Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0]))
        else:
            path = Path(f"/proc/self/fd/{descriptor}").readlink()
        return path if is_at(descriptor, path) else None
    except OSError:
        return None


def contents(descriptor: int, start: int = 0) -> Iterator[bytes]:
    """Reads the file in pieces, without moving its read position."""
    for offset in range(start, os.fstat(descriptor).st_size, _PIECE_BYTES):
        yield os.pread(descriptor, _PIECE_BYTES, offset)


def has_data_from(descriptor: int, start: int) -> bool:
    """A crash tears a journal's last record, and a power cut may add zeros. Other bytes after that are damage."""
    return any(piece.strip(b"\0") for piece in contents(descriptor, start))


def link_or_copy(source: Path, target: Path) -> None:
    """Makes a hard link. Copies instead across disks, or if the filesystem has no links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
