"""What can be done with an open file, whatever has become of its name."""

from __future__ import annotations

import errno
import fcntl
import os
from pathlib import Path

# What macOS answers on SMB, WebDAV and other filesystems that lack F_FULLFSYNC.
_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.EINVAL)


def sync_descriptor(descriptor: int) -> None:
    """Every sync goes through here. On macOS, `fsync` leaves the data in the drive's cache."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    os.fsync(descriptor)
