"""LeRobot v3.0: numbered files, and lists in Parquet. We give each episode files of its own."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.columns import conform, parquet_bytes, read_parquet
from recorder.meta.info import Info
from recorder.meta.layout import Change, Clip, Entry, Layout, NewEpisode
from recorder.meta.stats import Stats

TASKS = Path("meta/tasks.parquet")
EPISODES = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
# A commit rewrites the last episodes file, so it must stay small. But not tiny: LeRobot's merge of
# a dataset with several of them leaves one that its own `delete_episodes` cannot edit.
EPISODES_PER_FILE = 500
_FILE_SIZES = {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}  # for LeRobot's own writers

# LeRobot takes each prompt from the pandas index; without this, every prompt becomes "0", "1"...
_TASK_IS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}

_OWN_COLUMN = re.compile(r"(data|videos|stats|meta/episodes)/.*|episode_index|tasks|length|dataset_\w+_index|__.*")

Row = dict[str, Any]
Place = dict[str, int]


def _place(row: Row, prefix: str) -> Place:
    return {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}


def _prefixed(prefix: str, values: dict[str, Any]) -> Row:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def _without_stats(table: pa.Table) -> list[str]:
    return [name for name in table.column_names if not name.startswith("stats/")]


class LayoutV3(Layout):
    DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    DEPTH_FLAG = "is_depth_map"
    HAS_DEPTH = HAS_LANGUAGE = SHARES_FILES = True

    def __init__(self, root: Path, info: Info) -> None:
        super().__init__(root, info)
        self._new_rows: list[Row] = []

    @staticmethod
    def stats_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[-1:]  # LeRobot pools the other axes, and cannot append to statistics of another shape

    def episodes(self) -> list[Entry]:
        rows: list[Row] = []
        for path in self._episode_files():
            rows += read_parquet(path, _without_stats(read_parquet(path, schema_only=True))).to_pylist()
        return [self._entry(row) for row in rows[: self.info.total_episodes]]  # rows past the total are not committed

    def list_files(self) -> list[Path]:
        return [TASKS, *(path.relative_to(self.root) for path in self._episode_files())]

    def last_episode(self) -> Entry | None:
        row = self._last_row()
        return self._entry(row) if row else None

    def whole_set_stats(self, stats: dict[str, Stats]) -> dict[str, Stats]:
        return stats

    def _read_tasks(self) -> dict[int, str]:
        if not self.info.total_tasks:
            return {}
        table = read_parquet(self.root / TASKS)
        text = next((name for name in ("task", "__index_level_0__") if name in table.column_names), None)
        if text is None or "task_index" not in table.column_names:
            raise DatasetError(f"{self.root / TASKS} holds no task text. Restore it, or use another folder.")
        return dict(zip(table["task_index"].to_pylist(), table[text].to_pylist(), strict=True))

    def _add(self, new: NewEpisode) -> Entry:
        last, first_row = self._last_row(), self.info.total_frames
        row: Row = {"episode_index": self.info.total_episodes, "tasks": new.tasks, "length": new.length}
        row |= _prefixed("data", self._after(last and _place(last, "data")))
        row |= {"dataset_from_index": first_row, "dataset_to_index": first_row + new.length}
        for key, video in new.videos.items():
            prefix, end_s = f"videos/{key}", video.start_s + new.length / self.info.fps
            place = last and _place(last, prefix)
            row |= _prefixed(
                prefix, place if place and video.shares_last_file else self._unused(key, self._after(place))
            )
            row |= _prefixed(prefix, {"from_timestamp": float(video.start_s), "to_timestamp": end_s})
        entry = self._entry(row | dict(new.extra))
        for key, stat in new.stats.items():
            row |= _prefixed(f"stats/{key}", stat)
        self._new_rows.append(row | dict(new.extra))
        return entry

    def _changes(self) -> Iterator[Change]:
        for name, default in _FILE_SIZES.items():
            setattr(self.info, name, getattr(self.info, name, default))
        if self._new_tasks:
            tasks = pa.table({"task_index": list(self.tasks), "task": list(self.tasks.values())})
            yield Change(TASKS, parquet_bytes(tasks.replace_schema_metadata({"pandas": json.dumps(_TASK_IS_INDEX)})))
        if not self._new_rows:
            return
        place, table = self._tail or (self._after(None), None)
        if table is not None and len(table) >= EPISODES_PER_FILE:
            place, table = self._after(place), table.slice(0, 0)
        rows = [row | _prefixed("meta/episodes", place) for row in self._new_rows]
        added = {name: pa.array([row.get(name) for row in rows]) for name in dict.fromkeys(chain(*rows))}
        if table is None:
            table = pa.table(added)
        else:
            table = pa.concat_tables([table, conform(added, table.schema, len(rows))]).combine_chunks()
        self._tail, self._new_rows = (place, table), []
        yield Change(Path(EPISODES.format(**place)), parquet_bytes(table))

    @cached_property
    def _tail(self) -> tuple[Place, pa.Table] | None:
        """The last episodes file."""
        paths = [] if self.is_afresh else self._episode_files()
        if not paths:
            return None
        chunk, file = map(int, re.findall(r"\d+", f"{paths[-1].parent.name} {paths[-1].stem}"))
        return {"chunk_index": chunk, "file_index": file}, read_parquet(paths[-1])

    def _last_row(self) -> Row | None:
        if self._new_rows:
            return self._new_rows[-1]
        rows: list[Row] = self._tail[1][-1:].select(_without_stats(self._tail[1])).to_pylist() if self._tail else []
        listed = rows[0].get("episode_index", -1) + 1 if rows else 0
        if listed != self.info.total_episodes:
            raise self._miscounted(listed)
        return rows[0] if rows else None

    def _episode_files(self) -> list[Path]:
        found = self.root.glob("meta/episodes/*/*.parquet")
        return sorted(path for path in found if re.fullmatch(r"chunk-\d+/file-\d+", f"{path.parent.name}/{path.stem}"))

    def _after(self, place: Place | None) -> Place:
        size = self.info.chunks_size
        chunk, file = divmod(place["chunk_index"] * size + place["file_index"] + 1 if place else 0, size)
        return {"chunk_index": chunk, "file_index": file}

    def _unused(self, key: str, place: Place) -> Place:
        """From this video file on. After an edit by another tool, the last episode's need not be the last."""
        if not self.is_afresh and (self.root / self._video_file(key, **place)).exists():
            used = {entry.videos[key].path for entry in self.episodes()}
            while self._video_file(key, **place) in used:
                place = self._after(place)
        return place

    def _entry(self, row: Row) -> Entry:
        try:
            videos = {
                key: Clip(self._video_file(key, **_place(row, f"videos/{key}")), row[f"videos/{key}/from_timestamp"])
                for key in self.info.videos
            }
            data = self._data_file(**_place(row, "data"))
            extra = {
                name: value for name, value in row.items() if value is not None and not _OWN_COLUMN.fullmatch(name)
            }
            index, tasks = row["episode_index"], row["tasks"] or []
            return Entry(index, row["length"], tasks, row["dataset_from_index"], data, videos, extra)
        except KeyError as column:
            raise DatasetError(f"{self.root}/meta/episodes has no column {column}. Restore that table.") from None
