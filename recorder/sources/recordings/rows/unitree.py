"""The episode folders of Unitree's xr_teleoperate: `data.json` has the rows, and names a file for each image."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.meta.profile.rig import MAX_WINDOW_VALUES
from recorder.sources.discovery import FoundSource
from recorder.sources.images import DepthMap, wire_image
from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES, Payload
from recorder.sources.protocols.stored_images import image_frames
from recorder.sources.recordings.rows.base import (
    SIGNALS,
    LostRows,
    Row,
    RowRecording,
    as_rate,
    as_task,
    camera_stream,
    entry,
    left_out,
    packed,
    signal_stream,
)
from recorder.sources.recordings.rows.json_rows import DAMAGE, JsonRows
from recorder.sources.recordings.rows.unitree_layout import unitree_layout
from recorder.sources.windows import RATE_FIELD
from recorder.text import counted

_INDEX = "data.json"
_ROWS = "data"
_ROW_START = re.compile(r'\{\s{0,100}"idx"')
_FILES = ("colors", "depths", "audios")
_ROWS_TO_FIND_STREAMS = 30
_MAX_STREAMS = 64
_MAX_GAP = 1000  # rows. A longer step in `idx` is no loss of rows
_DEFAULT_GOALS = ("Pick up the red cup on the table.", "pick up cube.")  # what it writes if the operator gives none


class _UnreadError(Exception):
    """The text follows a stream's name."""


class UnitreeFolder(RowRecording):
    USUAL_RATE = "xr_teleoperate records at 30, unless it is given --frequency."

    @classmethod
    def claims(cls, path: Path) -> bool:
        folder = path.parent if path.name == _INDEX else path
        if not os.path.isfile(folder / _INDEX):  # noqa: PTH113 (Path's own raises if the folder is closed to us)
            return False
        if (folder / "colors").is_dir():
            return True
        with (folder / _INDEX).open("rb") as file:
            return b'"tactile_names"' in file.read(4096)

    def files(self) -> list[Path]:
        return [self._folder / _INDEX]

    def stored_rate(self) -> float | None:
        return as_rate(entry(self._head[0], "info", "image", "fps"))

    def task(self) -> str | None:
        goal = as_task(entry(self._head[0], "text", "goal"))
        return None if goal in _DEFAULT_GOALS else goal

    def streams(self) -> list[FoundSource]:
        header, rows = self._head
        layout = unitree_layout(rows[0], entry(header, "info", "joint_names"))
        streams = [signal_stream(SIGNALS, "states and actions", layout)]
        for name, (kind, key) in self._file_streams.items():
            if kind == "audios":
                streams.append(signal_stream(name, f"{kind}/"))
            elif kind == "depths" and not self._is_depth(key):
                streams.append(left_out(name, "it is no 16-bit PNG. xr_teleoperate's 8-bit JPEGs have lost the depth"))
            else:
                streams.append(camera_stream(name, f"{kind}/", is_simulated=bool(rows[0].get("sim_state"))))
        return streams

    def rows(self, streams: Collection[str], lost: LostRows) -> Iterator[Row]:
        wanted = {name: place for name, place in self._file_streams.items() if name in streams}
        number, last_idx = -1, None
        for key, row in self._entries():
            if row is DAMAGE:
                lost.note(f"{_INDEX} is cut short or damaged after {counted(number + 1, 'row')}")
            if key != _ROWS or row is DAMAGE:
                continue
            idx = row["idx"] if type(row.get("idx")) is int else None
            step = 1 if idx is None or last_idx is None else idx - last_idx
            if not 0 < step <= _MAX_GAP:
                lost.add("`idx` is out of order", number + (step := 1))
            elif step > 1:
                lost.add(f"{_INDEX} lacks rows", number + 1, step - 1)
            number, last_idx = number + step, idx
            frames = {}
            for name, (kind, own) in {SIGNALS: ("", ""), **wanted}.items():
                try:
                    if name in streams and (kind != "audios" or entry(row, kind, own)):
                        frames[name] = self._frames(row, kind, own)
                except _UnreadError as error:
                    lost.add(f"{name} {error}", number)
            yield Row(number, frames)

    @cached_property
    def _folder(self) -> Path:
        return (self.path.parent if self.path.name == _INDEX else self.path).resolve()

    def _entries(self) -> Iterator[tuple[str, Any]]:
        with (self._folder / _INDEX).open(encoding="utf-8-sig", errors="replace") as file:
            yield from JsonRows(file, _ROWS, _ROW_START)

    @cached_property
    def _head(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """`info` and `text`, and the first rows."""
        header: dict[str, Any] = {}
        rows: list[dict[str, Any]] = []
        for key, value in self._entries():
            if key in ("info", "text"):
                header[key] = value
            elif key == _ROWS and value is not DAMAGE and len(rows) < _ROWS_TO_FIND_STREAMS:
                rows.append(value)
            elif key == _ROWS and len(header) == 2 and value is not DAMAGE:
                break
        if not rows:
            raise InputError(f"{self._folder / _INDEX} has no row that can be read. Leave that folder out.")
        return header, rows

    @cached_property
    def _file_streams(self) -> dict[str, tuple[str, str]]:
        """The place in a row of each stream's file name."""
        named = ((kind, row[kind]) for kind in _FILES for row in self._head[1] if isinstance(row.get(kind), dict))
        streams: dict[str, tuple[str, str]] = {}
        for kind, key in islice(dict.fromkeys((kind, key) for kind, keys in named for key in keys), _MAX_STREAMS):
            name = key if kind == "colors" or kind[:-1] in key else f"{key}_{kind[:-1]}"
            streams[f"{kind}/{key}" if name in (SIGNALS, *streams) else name] = kind, key
        return streams

    def _is_depth(self, key: str) -> bool:
        for row in self._head[1]:
            try:
                return isinstance(wire_image(self._file(row, "depths", key).read_bytes(), False), DepthMap)
            except (_UnreadError, OSError):
                continue
        return False

    def _frames(self, row: dict[str, Any], kind: str, key: str) -> list[Payload]:
        try:
            if not kind:
                return packed({name: value for name, value in row.items() if name not in _FILES})
            path = self._file(row, kind, key)
            return self._sound(path) if kind == "audios" else image_frames(path.read_bytes())
        except (OSError, ValueError, TypeError, OverflowError, EOFError):
            raise _UnreadError("cannot be read") from None

    def _file(self, row: dict[str, Any], kind: str, key: str) -> Path:
        name = entry(row, kind, key)
        if not isinstance(name, str) or not name.isprintable():
            raise _UnreadError("is missing")
        path = Path(os.path.realpath(self._folder / name.replace("\\", "/")))
        if not path.is_relative_to(self._folder):
            raise _UnreadError("is outside the episode's folder, and so is not read")
        if not path.is_file() or not (size := path.stat().st_size):
            raise _UnreadError("is missing")
        if size >= MAX_MESSAGE_BYTES:
            raise _UnreadError(f"is over {MAX_MESSAGE_BYTES // 2**20} MiB")
        return path

    def _sound(self, path: Path) -> list[Payload]:
        samples = np.lib.format.open_memmap(path, "r")  # it refuses a pickle, and a shape that the file does not fill
        if samples.dtype.kind not in "iuf" or samples.size > MAX_WINDOW_VALUES:
            raise _UnreadError("is no short block of samples")
        rate_hz = entry(self._head[0], "info", "audio", "sample_rate")
        return packed({"samples": np.array(samples)} | ({RATE_FIELD: rate_hz} if rate_hz else {}))
