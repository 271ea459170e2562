"""Whole-set statistics in a form that one more episode can be added to, so that no commit rereads old rows.

It is a cache: when it is missing, damaged or behind `info.json`, it is rebuilt from the episodes.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from pathlib import Path

import msgpack
import numpy as np

from recorder.meta.arrays import Array
from recorder.meta.info import Info
from recorder.meta.layout import layout_type
from recorder.meta.stats import Histogram, RunningColumn, Stats

SUMMARY = Path("meta/recorder/summary.msgpack")
_VERSION = 1
_BATCH_VALUES = 1_000_000


def _fingerprint(info: Info) -> list[object]:
    return [_VERSION, info.total_episodes, info.total_frames, info.discarded_episode_indices, list(info.features)]


class Summary:
    def __init__(self, info: Info) -> None:
        self._stats_shape = layout_type(info.codebase_version).stats_shape
        self._columns: dict[str, RunningColumn] = {}
        self._cameras: dict[str, Histogram] = {}
        self._waiting: dict[str, list[Array]] = {}  # adding many episodes at once costs little more than one
        self._waiting_values = 0

    def add(self, columns: Mapping[str, Array], cameras: Mapping[str, Histogram]) -> None:
        for key, values in columns.items():
            self._waiting.setdefault(key, []).append(values)
            self._waiting_values += values.size
        if self._waiting_values > _BATCH_VALUES:
            self._catch_up()
        for key, histogram in cameras.items():
            self._cameras.setdefault(key, Histogram(depth=histogram.depth)).add(histogram)

    def stats(self) -> dict[str, Stats]:
        self._catch_up()
        columns = {key: column.stats() for key, column in self._columns.items()}
        return columns | {key: camera.stats() for key, camera in self._cameras.items()}

    def pack(self, info: Info) -> bytes:
        self._catch_up()
        columns = {key: column.pack() for key, column in self._columns.items()}
        cameras = {key: [camera.pack(), camera.rows] for key, camera in self._cameras.items()}
        body = msgpack.packb([columns, cameras])
        return bytes(msgpack.packb([_fingerprint(info), zlib.crc32(body), body]))

    @classmethod
    def load(cls, root: Path, info: Info) -> Summary | None:
        """None unless it describes the dataset as it is now."""
        return cls.unpack(read_summary(root), info)

    @classmethod
    def unpack(cls, content: bytes, info: Info) -> Summary | None:
        summary = cls(info)
        try:
            fingerprint, checksum, body = msgpack.unpackb(content)
            if fingerprint != _fingerprint(info) or checksum != zlib.crc32(body):
                return None
            columns, cameras = msgpack.unpackb(body)
            summary._columns = {key: RunningColumn.unpack(packed) for key, packed in columns.items()}
            summary._cameras = {key: Histogram.unpack(*packed) for key, packed in cameras.items()}
        except (ValueError, TypeError):
            return None
        return summary

    def _catch_up(self) -> None:
        for key, batch in self._waiting.items():
            if key not in self._columns:
                self._columns[key] = RunningColumn(self._stats_shape(batch[0].shape[1:]))
            self._columns[key].add(np.concatenate(batch))
        self._waiting, self._waiting_values = {}, 0


def read_summary(root: Path) -> bytes:
    try:
        return (root / SUMMARY).read_bytes()
    except OSError:
        return b""
