"""LeRobot v3.0: numbered files, and lists in Parquet. We give each episode files of its own."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.columns import conform, parquet_bytes, read_parquet
from recorder.meta.info import Info
from recorder.meta.layout import Change, Clip, Entry, Layout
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

Row = dict[str, Any]
Place = dict[str, int]


def _place(row: Row, prefix: str) -> Place:
    return {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}


def _prefixed(prefix: str, values: dict[str, Any]) -> Row:
    return {f"{prefix}/{name}": value for name, value in values.items()}


class LayoutV3(Layout):
    DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    DEPTH_FLAG = "is_depth_map"

    def __init__(self, root: Path, info: Info) -> None:
        super().__init__(root, info)
        self._new_rows: list[Row] = []

    @staticmethod
    def stats_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[-1:]  # LeRobot pools the other axes, and cannot append to statistics of another shape

    def episodes(self) -> list[Entry]:
        rows = [row for path in self._episode_files() for row in self._rows(read_parquet(path))]
        return [self._entry(row) for row in rows[: self.info.total_episodes]]  # rows past the total are not committed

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

    def _add(self, length: int, tasks: list[str], stats: dict[str, Stats]) -> Entry:
        last, first_row = self._last_row(), self.info.total_frames
        row: Row = {"episode_index": self.info.total_episodes, "tasks": tasks, "length": length}
        row |= _prefixed("data", self._after(last and _place(last, "data")))
        row |= {"dataset_from_index": first_row, "dataset_to_index": first_row + length}
        for key in self.info.videos:
            prefix = f"videos/{key}"
            row |= _prefixed(prefix, self._unused(key, self._after(last and _place(last, prefix))))
            row |= _prefixed(prefix, {"from_timestamp": 0.0, "to_timestamp": length / self.info.fps})
        for key, stat in stats.items():
            row |= _prefixed(f"stats/{key}", stat)
        self._new_rows.append(row)
        return self._entry(row)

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
        added = {name: pa.array([row.get(name) for row in rows]) for name in rows[0]}
        if table is None:
            table = pa.table(added)
        else:
            table = pa.concat_tables([table, conform(added, table.schema, len(rows))]).combine_chunks()
        self._tail, self._new_rows = (place, table), []
        yield Change(Path(EPISODES.format(**place)), parquet_bytes(table))

    @cached_property
    def _tail(self) -> tuple[Place, pa.Table] | None:
        """The last episodes file."""
        paths = self._episode_files()
        if not paths:
            return None
        chunk, file = map(int, re.findall(r"\d+", f"{paths[-1].parent.name} {paths[-1].stem}"))
        return {"chunk_index": chunk, "file_index": file}, read_parquet(paths[-1])

    def _last_row(self) -> Row | None:
        if self._new_rows:
            return self._new_rows[-1]
        rows = self._rows(self._tail[1][-1:]) if self._tail else []
        listed = rows[0].get("episode_index", -1) + 1 if rows else 0
        if listed != self.info.total_episodes:
            raise self._miscounted(listed)
        return rows[0] if rows else None

    def _episode_files(self) -> list[Path]:
        found = self.root.glob("meta/episodes/*/*.parquet")
        return sorted(path for path in found if re.fullmatch(r"chunk-\d+/file-\d+", f"{path.parent.name}/{path.stem}"))

    @staticmethod
    def _rows(table: pa.Table) -> list[Row]:
        rows: list[Row] = table.select(
            [name for name in table.column_names if not name.startswith("stats/")]
        ).to_pylist()
        return rows

    def _after(self, place: Place | None) -> Place:
        size = self.info.chunks_size
        chunk, file = divmod(place["chunk_index"] * size + place["file_index"] + 1 if place else 0, size)
        return {"chunk_index": chunk, "file_index": file}

    def _unused(self, key: str, place: Place) -> Place:
        """From this video file on. After an edit by another tool, the last episode's need not be the last."""
        if (self.root / self._video_file(key, **place)).exists():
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
            return Entry(row["episode_index"], row["length"], row["tasks"], row["dataset_from_index"], data, videos)
        except KeyError as column:
            raise DatasetError(f"{self.root}/meta/episodes has no column {column}. Restore that table.") from None
