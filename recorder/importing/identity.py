"""Tells a recording from every other, so that a rerun adds only what is new."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from pathlib import Path

from zlib_ng import zlib_ng

from recorder.sources.recordings.base import Recording
from recorder.writers.episode import FinishedEpisode

_BLOCK_BYTES = 2**18


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode(errors="backslashreplace")).hexdigest()[:24]


def state_digest(recording: Recording, cuts: object) -> str:
    """Reads no content. It is the same while the files stay where they are, unchanged, and are cut alike."""
    return digest([(str(path.resolve()), *_state(path)) for path in _files(recording)], recording.part, cuts)


def content_digest(recording: Recording) -> str:
    """The same for a copy under another name."""
    return digest([_file_digest(path, _state(path)) for path in _files(recording)], recording.part)


def episode_digest(contents: FinishedEpisode) -> str:
    """The same for one take in two files, such as a bag before and after it was compressed."""
    whole = hashlib.sha256()
    for values in (*contents.columns.values(), *(histogram.counts for histogram in contents.histograms.values())):
        whole.update(repr(values.tolist()).encode() if values.dtype == object else values.tobytes())
    return whole.hexdigest()[:24]


def size_of(recording: Recording) -> int:
    return sum(_state(path)[0] for path in _files(recording))


def _files(recording: Recording) -> list[Path]:
    return [path for path in recording.files() if path.is_file()]


def _state(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_size, status.st_mtime_ns


@lru_cache(4)
def _file_digest(path: Path, _state: tuple[int, int]) -> str:
    """A CRC of each block is several times faster than a hash of all the bytes."""
    whole = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            whole.update(zlib_ng.crc32(block).to_bytes(4, "little"))
    return whole.hexdigest()
