"""LeRobot v3.0: numbered files, and lists in Parquet. We give each episode files of its own."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.format.columns import parquet_bytes, read_parquet
from recorder.meta.format.episode_rows import Row, RowBuffer
from recorder.meta.format.info import Info, has_lerobot_stats
from recorder.meta.format.layout import Change, Clip, Entry, Layout, NewEpisode, task_list
from recorder.meta.format.stats import Stats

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

_REPAIR = "`recorder check` tells what to do."

Place = dict[str, int]


def _place(row: Row, prefix: str) -> Place:
    return {name: _whole(row, f"{prefix}/{name}") for name in ("chunk_index", "file_index")}


def is_whole(value: object) -> bool:
    """pandas turns a column of numbers into floats once it has held a gap."""
    return isinstance(value, int | float) and value >= 0 and float(value).is_integer()


def _whole(row: Row, column: str) -> int:
    if not is_whole(row[column]):
        raise ValueError(f"{column} is {row[column]!r} in episode {row['episode_index']}")
    return int(row[column])


def _prefixed(prefix: str, values: dict[str, Any]) -> Row:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def _without_stats(names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith("stats/")]


class LayoutV3(Layout):
    DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    DEPTH_FLAG = "is_depth_map"
    HAS_DEPTH = HAS_LANGUAGE = SHARES_FILES = True

    def __init__(self, root: Path, info: Info) -> None:
        super().__init__(root, info)
        self._new_rows = RowBuffer()

    @staticmethod
    def stats_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[-1:]  # LeRobot pools the other axes, and cannot append to statistics of another shape

    def episodes(self) -> list[Entry]:
        rows: list[Row] = []
        for path in self._episode_files():
            rows += read_parquet(path, _without_stats).to_pylist()
        return [self._entry(row) for row in rows[: self.info.total_episodes]]  # rows past the total are not committed

    def episode_stats(self, keys: Collection[str]) -> dict[int, dict[str, Any]]:
        def wanted(names: list[str]) -> list[str]:
            return ["episode_index", *(n for n in names if n.removeprefix("stats/").rpartition("/")[0] in keys)]

        found: dict[int, dict[str, Any]] = {}
        for path in self._episode_files():
            for row in read_parquet(path, wanted).to_pylist():
                stats = found[row.pop("episode_index")] = {}
                for column, value in row.items():
                    key, _, name = column.removeprefix("stats/").rpartition("/")
                    stats.setdefault(key, {})[name] = value
        return found

    def own_place(self, index: int) -> Place:
        return dict(zip(("chunk_index", "file_index"), divmod(index, self.info.chunks_size), strict=True))

    def list_files(self) -> list[Path]:
        return [TASKS, *(path.relative_to(self.root) for path in self._episode_files())]

    def last_episode(self) -> Entry | None:
        row = self._last_row()
        return self._entry(row) if row else None

    def whole_set_stats(self, stats: dict[str, Stats]) -> dict[str, Stats]:
        return {key: stat for key, stat in stats.items() if has_lerobot_stats(key, self.info.features[key])}

    def _read_tasks(self) -> dict[int, str]:
        if not self.info.total_tasks:
            return {}
        table = read_parquet(self.root / TASKS)
        text = next((name for name in ("task", "__index_level_0__") if name in table.column_names), None)
        if text is None or "task_index" not in table.column_names:
            raise DatasetError(f"{self.root / TASKS} holds no task text. Restore it, or use another folder.")
        tasks = list(zip(table["task_index"].to_pylist(), table[text].to_pylist(), strict=True))
        if not all(is_whole(number) and isinstance(task, str) for number, task in tasks):
            raise DatasetError(f"{self.root / TASKS} must hold a number and a text in each row. Restore it.")
        return {int(number): task for number, task in tasks}

    def _keep(self, episodes: int) -> bool:
        tables = [read_parquet(path) for path in self._episode_files()]
        if any(table.schema != tables[0].schema for table in tables):
            return False
        self._tail = self._after(None), pa.concat_tables(tables).slice(0, episodes)
        return True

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
        row |= {name: value for name, value in new.extra.items() if not _OWN_COLUMN.fullmatch(name)}
        entry = self._entry(row)
        for key, stat in new.stats.items():
            row |= _prefixed(f"stats/{key}", stat)
        self._new_rows.add(row)
        return entry

    def _changes(self) -> Iterator[Change]:
        for name, default in _FILE_SIZES.items():
            setattr(self.info, name, getattr(self.info, name, default))
        if self._new_tasks:
            tasks = pa.table({"task_index": list(self.tasks), "task": list(self.tasks.values())})
            yield Change(TASKS, parquet_bytes(tasks.replace_schema_metadata({"pandas": json.dumps(_TASK_IS_INDEX)})))
        if not self._new_rows.last and not (self.is_afresh and self._tail):
            return
        place, table = self._tail or (self._after(None), None)
        if table is not None and len(table) >= EPISODES_PER_FILE and not self.is_afresh:
            place, table = self._after(place), table.slice(0, 0)
        table = self._new_rows.after(table, _prefixed("meta/episodes", place), widen=self.is_afresh)
        self._tail, self._new_rows = (place, table), RowBuffer()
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
        if self._new_rows.last:
            return self._new_rows.last
        rows: list[Row] = (
            self._tail[1][-1:].select(_without_stats(self._tail[1].column_names)).to_pylist() if self._tail else []
        )
        listed = self._entry(rows[0]).index + 1 if rows else 0
        if listed != self.info.total_episodes:
            raise self._miscounted(listed)
        return rows[0] if rows else None

    def _episode_files(self) -> list[Path]:
        found = self.root.glob("meta/episodes/*/*.parquet")
        return sorted(path for path in found if re.fullmatch(r"chunk-\d+/file-\d+", f"{path.parent.name}/{path.stem}"))

    def _after(self, place: Place | None) -> Place:
        return self.own_place(place["chunk_index"] * self.info.chunks_size + place["file_index"] + 1 if place else 0)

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
            index, length, first_row = (_whole(row, name) for name in ("episode_index", "length", "dataset_from_index"))
            return Entry(index, length, task_list(row["tasks"]), first_row, data, videos, extra)
        except (TypeError, ValueError, OverflowError) as error:
            raise DatasetError(f"{self.root}/meta/episodes is damaged ({error}). {_REPAIR}") from None
        except KeyError as column:
            raise DatasetError(f"{self.root}/meta/episodes has no column {column}. {_REPAIR}") from None
