"""LeRobot v3.0: numbered files, and lists in Parquet. The recorder gives each episode its own files."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.format.columns import has_parquet_statistics, is_whole, parquet_bytes, parquet_pieces, read_parquet
from recorder.meta.format.info import Info, has_lerobot_stats
from recorder.meta.format.layouts.base import Change, Clip, Entry, Layout, NewEpisode, Placement, StoredStats, task_list
from recorder.meta.format.layouts.episode_rows import OldRows, Row, RowBuffer
from recorder.meta.format.layouts.list_damage import UNKNOWN, ListDamage
from recorder.meta.format.layouts.task_table import decode_tasks, encode_tasks, has_pandas_index
from recorder.meta.format.stats import QUANTILES, Stats
from recorder.meta.format.subtask_entries import IS_SUBTASK_ENTRY, SARM_COLUMNS

TASKS = Path("meta/tasks.parquet")
_EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
# A commit rewrites the last episodes file, so that file must stay small. But few files are better: if LeRobot
# merges a dataset that has several, its own `delete_episodes` cannot edit the result.
EPISODES_PER_FILE = 500
_FILE_SIZES = {"data_files_size_in_mb": 100, "video_files_size_in_mb": 200}  # for LeRobot's own writers

_BATCH_ROWS = 100
_OWN_COLUMN = re.compile(r"(data|videos|stats|meta/episodes)/.*|episode_index|tasks|length|dataset_\w+_index|__.*")
_REPAIR = "`recorder check` tells what to do."

Place = dict[str, int]


def _place(row: Row, prefix: str) -> Place:
    return {"chunk_index": _whole(row, f"{prefix}/chunk_index"), "file_index": _whole(row, f"{prefix}/file_index")}


def _whole(row: Row, column: str) -> int:
    if type(value := row[column]) is int and value >= 0:
        return value
    if not is_whole(value):
        raise ValueError(f"{column} is {value!r} in episode {row['episode_index']}")
    return int(value)


@lru_cache(16)
def _other_columns(names: tuple[str, ...]) -> list[str]:
    return [name for name in names if not _OWN_COLUMN.fullmatch(name)]


def _prefixed(prefix: str, values: dict[str, Any]) -> Row:
    return {f"{prefix}/{name}": value for name, value in values.items()}


def _without_stats(names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith("stats/")]


class LayoutV3(Layout):
    EPISODES, TASKS = Path("meta/episodes"), TASKS
    DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    DEPTH_FLAG = "is_depth_map"
    HAS_DEPTH = HAS_LANGUAGE = SHARES_FILES = True

    def __init__(self, root: Path, info: Info, damage: ListDamage | None = None) -> None:
        super().__init__(root, info, damage)
        self._new_rows, self._old_rows = RowBuffer(), OldRows()
        self._last: Row | None = None

    @staticmethod
    def stats_shape(shape: tuple[int, ...], is_window: bool = False) -> tuple[int, ...]:
        return shape[-1:]  # LeRobot pools the other axes, and cannot append to statistics of another shape

    def episodes(self) -> list[Entry]:
        entries: list[Entry] = []
        if self.damage and self.info.total_episodes and not self._episode_files():
            self.damage.unreadable.add(self.EPISODES)
        for name, file in self._open_files():
            for row in self._rows(name, file, _without_stats(file.schema_arrow.names)):
                with self._reading(name):
                    if self.damage:
                        entries.append(self._salvaged_entry(name, row, self.damage))
                    elif len(entries) < self.info.total_episodes:  # rows past the total are not committed
                        entries.append(self._entry(row))
        return entries

    def stored_stats(self, keys: Collection[str], names: Collection[str] | None = None) -> Iterator[StoredStats]:
        for name, file in self._open_files():
            stored = [(column, *column.rpartition("/")[::2]) for column in file.schema_arrow.names]
            for key in keys:  # one feature at a time, since each column that is being read holds megabytes
                columns = {c: stat for c, of, stat in stored if of == f"stats/{key}" and (not names or stat in names)}
                for row in self._rows(name, file, ["episode_index", *columns]):
                    yield name, row.get("episode_index"), key, {stat: row[c] for c, stat in columns.items()} or None

    def path_values(self, index: int) -> Place:
        return dict(zip(("chunk_index", "file_index"), divmod(index, self.info.chunks_size), strict=True))

    def with_subtask_entries(self, extras: Mapping[int, Mapping[str, Any]]) -> Iterator[Change]:
        # All files get the same columns, because LeRobot cannot load a column that the first file lacks.
        stored = {field.name: field.type for _, file in self._open_files() for field in file.schema_arrow}
        used = {key for extra in extras.values() for key in extra if IS_SUBTASK_ENTRY(key)}
        kinds = {key: kind for key, kind in (SARM_COLUMNS | stored | SARM_COLUMNS).items() if key in used}
        for path in self._episode_files():
            table = read_parquet(path)
            table = table.drop_columns([key for key in table.column_names if IS_SUBTASK_ENTRY(key)])
            rows = [extras.get(number, {}) for number in table["episode_index"].to_pylist()]
            for key, kind in kinds.items():
                table = table.append_column(key, pa.array([row.get(key) for row in rows], kind))
            yield Change(path.relative_to(self.root), parquet_bytes(table))

    def with_task_texts(self, texts: Mapping[str, str]) -> Iterator[Change]:
        yield Change(TASKS, encode_tasks({number: texts.get(text, text) for number, text in self.tasks.items()}))
        for path in self._episode_files():
            table = read_parquet(path)
            tasks = [[texts.get(text, text) for text in task_list(each)] for each in table["tasks"].to_pylist()]
            table = table.set_column(table.column_names.index("tasks"), "tasks", pa.array(tasks, pa.list_(pa.string())))
            yield Change(path.relative_to(self.root), parquet_bytes(table))

    def list_files(self) -> list[Path]:
        return [TASKS, *(path.relative_to(self.root) for path in self._episode_files())]

    def last_episode(self) -> Entry | None:
        row = self._last_row()
        return self._entry(row) if row else None

    def whole_set_stats(self, stats: dict[str, Stats]) -> dict[str, Stats]:
        return {key: stat for key, stat in stats.items() if has_lerobot_stats(key, self.info.features[key])}

    def _read_tasks(self) -> dict[int, str]:
        path, tasks = self.root / TASKS, {}
        if (self.info.total_episodes or path.exists()) if self.damage else self.info.total_tasks:
            with self._reading(TASKS):
                tasks = decode_tasks(table := read_parquet(path), path)
                if self.damage:
                    self.damage.lacks_task_index = bool(tasks) and not has_pandas_index(table)
        return tasks

    def _keep(self, episodes: int) -> bool:
        if (schema := self._old_schema) is None:
            return False
        places = pa.concat_tables(read_parquet(path, _without_stats(schema.names)) for path in self._episode_files())
        self._old_rows.kept, (self._last,) = episodes, places.slice(episodes - 1, 1).to_pylist()
        return True

    @cached_property
    def _old_schema(self) -> pa.Schema | None:
        """Of the existing list. None if its files differ."""
        schemas = (file.schema_arrow for _, file in self._open_files())
        first = next(schemas, None)
        return first if all(schema == first for schema in schemas) else None

    def _lists_stats(self, keys: set[str]) -> bool:
        needed = {f"stats/{key}/{name}" for key in keys for name in ("min", "max", "mean", "std", "count", *QUANTILES)}
        if (schema := self._old_schema) is None or any(has_parquet_statistics(file) for _, file in self._open_files()):
            return False
        return needed == {name for name in schema.names if name.startswith("stats/")}

    def _add_renumbered(self, old: Entry) -> Entry:
        row = self._next_row(old.tasks, old.length, dict.fromkeys(old.videos, Placement()))
        self._old_rows.add(row, old)
        return self._entry(row)

    def _next_row(self, tasks: list[str], length: int, videos: Mapping[str, Placement]) -> Row:
        last, first_row = self._last_row(), self.info.total_frames
        row: Row = {"episode_index": self.info.total_episodes, "tasks": tasks, "length": length}
        row |= _prefixed("data", self._after(last and _place(last, "data")))
        row |= {"dataset_from_index": first_row, "dataset_to_index": first_row + length}
        for key, video in videos.items():
            prefix, end_s = f"videos/{key}", video.start_s + length / self.info.fps
            place = last and _place(last, prefix)
            row |= _prefixed(
                prefix, place if place and video.shares_last_file else self._unused(key, self._after(place))
            )
            row |= _prefixed(prefix, {"from_timestamp": float(video.start_s), "to_timestamp": end_s})
        self._last = row
        return row

    def _add(self, new: NewEpisode) -> Entry:
        row = self._next_row(new.tasks, new.length, new.videos)
        row |= {name: value for name, value in new.extra.items() if not _OWN_COLUMN.fullmatch(name)}
        entry = self._entry(row)
        for key, stat in new.stats.items():
            row |= _prefixed(f"stats/{key}", stat)
        self._new_rows.add(row)
        return entry

    def changes(self) -> Iterator[Change]:
        for name, default in _FILE_SIZES.items():
            setattr(self.info, name, getattr(self.info, name, default))
        if self._new_tasks:
            yield Change(TASKS, encode_tasks(self.tasks))
            self._new_tasks = {}
        if not (self._new_rows or self._old_rows):
            return
        place, table = self._tail or (self._after(None), None)
        if self._old_rows and self._old_schema is not None:
            table = self._old_schema.empty_table()
        elif table is not None and len(table) >= EPISODES_PER_FILE and not self.started_empty:
            place, table = self._after(place), table.slice(0, 0)
        constants, path = _prefixed("meta/episodes", place), Path(_EPISODES_PATH.format(**place))
        table = self._new_rows.appended_to(table, constants, widen=self.started_empty)
        self._tail, self._new_rows = (place, table), RowBuffer()
        if self._old_rows:
            yield Change(path, parquet_pieces(table.schema, self._old_rows.among(table, self._batches(), constants)))
        else:
            yield Change(path, parquet_bytes(table))

    def _batches(self) -> Iterator[pa.RecordBatch]:
        for name, file in self._open_files():
            with self._reading(name):
                yield from file.iter_batches(EPISODES_PER_FILE, use_threads=False)

    @cached_property
    def _tail(self) -> tuple[Place, pa.Table] | None:
        """The episodes file that the next row goes to."""
        paths = [] if self.started_empty else self._episode_files()
        if not paths:
            return None
        chunk, file = map(int, re.findall(r"\d+", f"{paths[-1].parent.name} {paths[-1].stem}"))
        place = {"chunk_index": chunk, "file_index": file}
        if len(read_parquet(paths[-1], ["episode_index"])) < EPISODES_PER_FILE:
            return place, read_parquet(paths[-1])
        return self._after(place), read_parquet(paths[-1], schema_only=True)

    def _last_row(self) -> Row | None:
        if self._last:
            return self._last
        rows: list[Row] = []
        if self._tail:
            table, names = self._tail[1], _without_stats(self._tail[1].column_names)
            rows = (table.select(names) if len(table) else read_parquet(self._episode_files()[-1], names))[
                -1:
            ].to_pylist()
        listed = self._entry(rows[0]).index + 1 if rows else 0
        if listed != self.info.total_episodes:
            raise self._miscounted(listed)
        return rows[0] if rows else None

    def _episode_files(self) -> list[Path]:
        found = self.root.glob("meta/episodes/*/*.parquet")
        return sorted(path for path in found if re.fullmatch(r"chunk-\d+/file-\d+", f"{path.parent.name}/{path.stem}"))

    def _open_files(self) -> Iterator[tuple[Path, pq.ParquetFile]]:
        for name in self.list_files()[1:]:
            with self._reading(name), pq.ParquetFile(self.root / name, buffer_size=1 << 14, pre_buffer=False) as file:
                _ = file.schema_arrow  # raises here if the schema is damaged
                yield name, file

    def _rows(self, name: Path, file: pq.ParquetFile, columns: list[str]) -> Iterator[Row]:
        with self._reading(name):
            for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
                yield from batch.to_pylist()

    def _after(self, place: Place | None) -> Place:
        return self.path_values(place["chunk_index"] * self.info.chunks_size + place["file_index"] + 1 if place else 0)

    def _unused(self, key: str, place: Place) -> Place:
        """The first free video file from `place` on. After another tool's edit, later files may be in use."""
        if not self.started_empty and (self.root / self._video_file(key, **place)).exists():
            used = {entry.videos[key].path for entry in self.episodes()}
            while self._video_file(key, **place) in used:
                place = self._after(place)
        return place

    def _salvaged_entry(self, name: Path, row: Row, damage: ListDamage) -> Entry:
        """Records each bad value and puts UNKNOWN in its place. A check can find the true value from the files."""
        cameras = [f"videos/{key}" for key in self.info.videos]
        counts = [f"{prefix}/{part}_index" for prefix in ("data", *cameras) for part in ("chunk", "file")]
        for column in ("episode_index", "length", "dataset_from_index", "dataset_to_index", *counts):
            if not (isinstance(value := row.get(column), int) and value >= 0):
                damage.mistyped[column] = name, value
                row[column] = value if is_whole(value) or column == "episode_index" else UNKNOWN
        for column in (f"{prefix}/{end}_timestamp" for prefix in cameras for end in ("from", "to")):
            if not (isinstance(value := row.get(column), int | float) and 0 <= value < UNKNOWN):
                damage.mistyped[column], row[column] = (name, value), UNKNOWN
        entry = self._entry({"tasks": None} | row)
        if row["dataset_to_index"] != entry.first_row + entry.length:
            damage.wrong_ends[entry.index] = row["dataset_to_index"]
        clips = {key: replace(clip, end_s=row[f"videos/{key}/to_timestamp"]) for key, clip in entry.videos.items()}
        return replace(entry, videos=clips)

    def _entry(self, row: Row) -> Entry:
        try:
            videos = {
                key: Clip(self._video_file(key, **_place(row, f"videos/{key}")), row[f"videos/{key}/from_timestamp"])
                for key in self.info.videos
            }
            data = self._data_file(**_place(row, "data"))
            extra = {name: row[name] for name in _other_columns(tuple(row)) if row[name] is not None}
            index, length, first_row = (_whole(row, name) for name in ("episode_index", "length", "dataset_from_index"))
            return Entry(index, length, task_list(row["tasks"]), first_row, data, videos, extra)
        except (TypeError, ValueError, OverflowError) as error:
            raise DatasetError(f"{self.root}/meta/episodes is damaged ({error}). {_REPAIR}") from None
        except KeyError as column:
            raise DatasetError(f"{self.root}/meta/episodes has no column {column}. {_REPAIR}") from None
