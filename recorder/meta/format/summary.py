"""Running statistics of the whole dataset, so that a commit adds one episode and reads no old rows.

The summary file is a cache. It is rebuilt from the episodes if it is missing or damaged, or their files change.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgpack
import numpy as np

from recorder.meta.format.arrays import Array
from recorder.meta.format.info import Info
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.relative_stats import ACTION, STATE, RelativeStats
from recorder.meta.format.schema import CAPTURE_PREFIX
from recorder.meta.format.stats import Histogram, RunningColumn, Stats

SUMMARY = Path("meta/recorder/summary.msgpack")
_VERSION = 2
_BATCH_VALUES = 400_000


def _fingerprint(info: Info) -> list[object]:
    relative = RelativeStats.of(info.features, info.codebase_version)
    totals = info.total_episodes, info.total_frames, info.discarded_episode_indices
    return [_VERSION, *totals, list(info.features), *([relative.model_dump()] if relative else [])]


def file_hashes(paths: Iterable[str | Path]) -> bytes:
    """A four-byte hash of each file's size and modification time. Zeros for a missing file."""
    hashes = []
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116
            hashes.append(zlib.crc32(b"%d %d" % (status.st_size, status.st_mtime_ns)) or 1)
        except OSError:
            hashes.append(0)
    return np.array(hashes, "<u4").tobytes()


def episode_hashes(root: Path, entries: Sequence[Entry]) -> bytes:
    return file_hashes(f"{root}/{path}" for entry in entries for path in entry.files)


def for_stats(columns: Mapping[str, Array], info: Info) -> dict[str, Array]:
    """The values to compute statistics from. Nothing is scaled by a window's times, so their two ends will do."""
    times = {key for key, feature in info.features.items() if feature.is_window and key.startswith(CAPTURE_PREFIX)}
    return {key: values[:, [0, -1]] if key in times else values for key, values in columns.items()}


class Summary:
    def __init__(self, info: Info) -> None:
        self._info = info
        self._stats_shape = layout_type(info.codebase_version).stats_shape
        self._relative = RelativeStats.of(info.features, info.codebase_version)
        self._columns: dict[str, RunningColumn] = {}
        self._cameras: dict[str, Histogram] = {}
        self._waiting: dict[str, list[Array]] = {}  # adding many episodes at once costs little more than one
        self._waiting_values = 0

    def add(self, columns: Mapping[str, Array], cameras: Mapping[str, Histogram]) -> None:
        relative = self._relative if {ACTION, STATE} <= columns.keys() else None
        for key, values in for_stats(columns, self._info).items():
            for part in relative.values(self._info.features[key], columns) if relative and key == ACTION else [values]:
                self._waiting.setdefault(key, []).append(part)
                self._waiting_values += part.size
                if self._waiting_values > _BATCH_VALUES:
                    self._flush()
        for key, histogram in cameras.items():
            if key not in self._cameras:
                self._cameras[key] = Histogram(depth=histogram.depth)
            self._cameras[key].add(histogram)

    def stats(self) -> dict[str, Stats]:
        self._flush()
        columns = {key: column.stats() for key, column in self._columns.items()}
        return columns | {key: camera.stats() for key, camera in self._cameras.items()}

    def pack(self, info: Info, hashes: bytes) -> bytes:
        """`hashes` is the `episode_hashes` of all episodes, in order."""
        self._flush()
        columns = {key: column.pack() for key, column in self._columns.items()}
        cameras = {key: [camera.pack(), camera.rows] for key, camera in self._cameras.items()}
        body = msgpack.packb([columns, cameras])
        return bytes(msgpack.packb([_fingerprint(info), hashes, zlib.crc32(body), body]))

    @classmethod
    def unpack(cls, content: bytes, info: Info, hashes: bytes) -> Summary | None:
        """None if the summary is damaged or out of date. A missing episode file does not make it out of date."""
        summary = cls(info)
        try:
            fingerprint, hashes_then, checksum, body = msgpack.unpackb(content)
            then, now = (np.frombuffer(each, "<u4") for each in (hashes_then, hashes))
            if fingerprint != _fingerprint(info) or checksum != zlib.crc32(body) or then.shape != now.shape:
                return None
            if ((then != now) & (now != 0)).any():
                return None
            columns, cameras = msgpack.unpackb(body)
            summary._columns = {key: RunningColumn.unpack(packed) for key, packed in columns.items()}
            summary._cameras = {key: Histogram.unpack(*packed) for key, packed in cameras.items()}
        except (ValueError, TypeError):
            return None
        return summary

    def _flush(self) -> None:
        for key, batch in self._waiting.items():
            if key not in self._columns:
                is_window = key in self._info.features and self._info.features[key].is_window
                self._columns[key] = RunningColumn(self._stats_shape(batch[0].shape[1:], is_window))
            self._columns[key].add(np.concatenate(batch) if len(batch) > 1 else batch[0])
        self._waiting, self._waiting_values = {}, 0


def read_summary(root: Path) -> bytes:
    try:
        return (root / SUMMARY).read_bytes()
    except OSError:
        return b""
