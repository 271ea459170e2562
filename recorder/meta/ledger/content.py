"""Fingerprints that identify an episode after another tool has renumbered, corrected or shortened it."""

from __future__ import annotations

import base64
import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, StringConstraints
from zlib_ng import zlib_ng

from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import read_parquet, to_numpy
from recorder.meta.format.layouts.base import Clip, Entry, Layout
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.meta.format.schema import CAPTURE_PREFIX, STANDARD, Feature

_END_BYTES = 8192
_SAMPLED_ROWS = 24
_HASH_BYTES = 6  # eight characters of base64
_MIX = np.uint64(0x9E3779B97F4A7C15)

Signer = Callable[[str | Path], str]  # `signature`, or a cache of it for episodes that share files


class Content(BaseModel):
    rows: str = ""  # a digest of the identifying columns; empty if they hold only zeros
    sample: Annotated[str, StringConstraints(pattern=r"^([A-Za-z0-9_-]{8})*$")] = ""  # the smallest row hashes
    data: str = ""  # the data file's signature. While it matches, the rows need not be read
    videos: dict[str, str] = {}  # each video's signature, and the frame at which the episode starts
    is_adopted: bool = False  # another tool wrote the data file, so the listed statistics may not describe it

    @property
    def row_hashes(self) -> list[bytes]:
        packed = base64.urlsafe_b64decode(self.sample)
        return [packed[start : start + _HASH_BYTES] for start in range(0, len(packed), _HASH_BYTES)]

    def shared_rows(self, shorter: Content) -> set[bytes]:
        """The sampled rows that both episodes have. Empty if `shorter` has a row that this episode provably lacks."""
        own = self.row_hashes
        comparable = {each for each in shorter.row_hashes if len(own) < _SAMPLED_ROWS or each <= own[-1]}
        return comparable if comparable <= set(own) else set()


def identifying_columns(features: Mapping[str, Feature]) -> list[str]:
    """State and action. Without those, all numeric columns that no edit renumbers or leaves out."""
    numeric = sorted(key for key, feature in features.items() if feature.is_numeric)
    usual = [key for key in DEFAULT_COLUMN.values() if key in numeric]
    return usual or [key for key in numeric if key not in STANDARD and not key.startswith(CAPTURE_PREFIX)]


def identifying_values(columns: Sequence[Array]) -> Array:
    """Joins the columns as float32, so that float32 and float64 copies are equal."""
    with np.errstate(over="ignore"):
        joined: Array = np.hstack([each.reshape(len(each), -1).astype("<f4") for each in columns])
    return joined if np.isfinite(joined).all() else np.nan_to_num(joined, copy=False)


def content_of_rows(columns: Sequence[Array]) -> Content:
    if not columns or not len(columns[0]) or not (values := identifying_values(columns)).any():
        return Content()
    hashes = _mixed(_mixed(values.view("<u4") + (np.arange(values.shape[1], dtype=np.uint64) << np.uint64(32))).sum(1))
    hashes.sort()  # `np.unique` takes ten times as long
    distinct = hashes[np.concatenate([[True], hashes[1:] != hashes[:-1]])]
    smallest = distinct[:_SAMPLED_ROWS].astype(">u8").view(np.uint8).reshape(-1, 8)[:, :_HASH_BYTES]
    digest = hashlib.sha256(values.tobytes()).hexdigest()[:24]
    return Content(rows=digest, sample=base64.urlsafe_b64encode(smallest.tobytes()).decode())


def signature(path: str | Path) -> str:
    """The file's size and a digest of both ends, where Parquet and mp4 keep their index. Empty if it is missing.

    Unlike a modification time, a signature survives a copy.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return ""
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return ""
        ends = (os.pread(descriptor, _END_BYTES, start) for start in (0, max(0, status.st_size - _END_BYTES)))
        return _signature(status.st_size, b"".join(ends))
    finally:
        os.close(descriptor)


def signature_of(content: bytes) -> str:
    """The `signature` of a file with this content."""
    return _signature(len(content), content[:_END_BYTES] + content[-_END_BYTES:])


def _signature(size: int, ends: bytes) -> str:
    return f"{size}:{hashlib.sha256(ends).hexdigest()[:16]}"


def checksum(path: Path) -> str:
    """The file's signature and a CRC of all its bytes. Empty if the file is missing."""
    if not (ends := signature(path)):
        return ""
    crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            crc = zlib_ng.crc32(block, crc)
    return f"{ends} {crc:08x}"


def clip_signature(file: str | Path, clip: Clip, fps: float, of_file: Signer = signature) -> str:
    return (found := of_file(file)) and f"{found}@{round(clip.start_s * fps)}"


def video_signatures(layout: Layout, entry: Entry, of_file: Signer = signature) -> dict[str, str]:
    """Leaves out cameras whose file is missing."""
    clips = entry.videos.items()
    found = {key: clip_signature(f"{layout.root}/{clip.path}", clip, layout.info.fps, of_file) for key, clip in clips}
    return {key: each for key, each in found.items() if each}


def read_contents(layout: Layout, entries: Sequence[Entry]) -> Iterator[Content]:
    """`Content.data` is empty for an episode whose rows cannot be read."""
    keys, of_file = identifying_columns(layout.info.features), cache(signature)
    for entry, columns in zip(entries, read_columns(layout, entries, keys), strict=True):
        content = content_of_rows(columns or [])
        content.data = "" if columns is None else of_file(f"{layout.root}/{entry.data}")
        content.videos, content.is_adopted = video_signatures(layout, entry, of_file), True
        yield content


def read_columns(layout: Layout, entries: Sequence[Entry], keys: Sequence[str]) -> Iterator[list[Array] | None]:
    """Yields each episode's columns, leaving out keys that its file lacks. None if its rows cannot be read."""
    for name, group in groupby(entries, lambda entry: entry.data):
        sharing, columns, numbers = list(group), list[Array](), np.empty(0)
        with suppress(DatasetError, KeyError, ValueError, TypeError):
            if (layout.root / name).is_file():
                table = read_parquet(layout.root / name, [*keys, "episode_index"])
                columns = [to_numpy(table[key], layout.info.features[key]) for key in keys if key in table.column_names]
                is_own = len(sharing) == 1 and (len(table) == sharing[0].length or not layout.SHARES_FILES)
                stored = None if is_own else table["episode_index"].to_numpy()
                numbers = np.full(len(table), sharing[0].index) if stored is None else stored.astype(np.int64)
        order = np.argsort(numbers, kind="stable")
        numbers = numbers[order]
        for entry in sharing:
            rows = order[slice(*np.searchsorted(numbers, [entry.index, entry.index + 1]))]
            yield [column[rows] for column in columns] if len(rows) else None


def _mixed(numbers: Array) -> Array:
    for _ in range(2):
        numbers = (numbers ^ (numbers >> np.uint64(31))) * _MIX
    return numbers
