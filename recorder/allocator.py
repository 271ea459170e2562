"""Tunes the C library's allocator for a process of ours that handles a stream of images."""

from __future__ import annotations

import ctypes
import platform
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # glibc's numbers for these settings


def reuse_freed_memory() -> None:
    """Otherwise glibc returns a freed image's pages at once, and the kernel must clear new ones for the next image."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**25)
        mallopt(_TRIM_THRESHOLD, 2**26)
        mallopt(_ARENA_MAX, 1)  # each arena would keep free memory of its own
