"""As much of a dataset's lists of episodes as can be read, and the files that its path templates match."""

from __future__ import annotations

import glob
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.format import layout_v2, layout_v3
from recorder.meta.format.info import Info, SettingError
from recorder.meta.format.layout import Clip, Entry, Layout

Unreadable = (
    OSError,
    ValueError,
    KeyError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    pa.ArrowException,
)
StoredStats = tuple[Path, Any, str, Any]  # the file, the episode's number, a feature, and its statistics or None
COMPARED_STATS = ("min", "max", "mean", "std")
_NOWHERE = 999_999  # in place of a number that the list lacks


@dataclass(frozen=True)
class ListedClip(Clip):
    end_s: float = _NOWHERE

    def __str__(self) -> str:
        return f"{self.path} from {self.start_s:.3f} to {self.end_s:.3f} s"


def clip_of(entry: Entry, key: str) -> ListedClip:
    clip = entry.videos[key]
    return clip if isinstance(clip, ListedClip) else ListedClip(clip.path, clip.start_s)


class Listing(Layout):
    def __init__(self, root: Path, info: Info) -> None:
        super().__init__(root, info)
        self.damaged: set[Path] = set()
        self.blank_lines: set[Path] = set()
        self.mistyped: dict[str, tuple[Path, object]] = {}  # columns of the list, with a file and a value
        self.last_rows: dict[int, object] = {}  # each episode's `dataset_to_index`
        self._matches: dict[tuple[str, str], list[Path]] = {}

    def data_files(self) -> set[Path]:
        return {*self._matching(self.info.data_path or self.DATA_PATH), *self._matching("data/chunk-*/[ef]*.parquet")}

    def video_files(self, key: str) -> list[Path]:
        return self._matching(self.info.video_path or self.VIDEO_PATH, key)

    def require_right_paths(self) -> None:
        """Or every episode would seem to have lost its files."""
        place, cameras = self.own_place(0), list(self.info.videos)
        self._data_file(**place)
        templates = {"data_path": (self.DATA_PATH, [""]), "video_path": (self.VIDEO_PATH, cameras)}
        for key in cameras:
            self._video_file(key, **place)
        for name, (usual, keys) in templates.items():
            given = getattr(self.info, name) or usual
            if not any(self._matching(given, key) for key in keys) and any(self._matching(usual, key) for key in keys):
                raise SettingError(self.root, f"has {given!r}, which matches no file", name, usual)

    def _matching(self, template: str, key: str = "") -> list[Path]:
        if (template, key) not in self._matches:
            pattern = re.sub(
                r"\{(\w+)[^}]*\}", lambda m: glob.escape(key) if m[1] == "video_key" else "[0-9]*", template
            )
            found = (path.relative_to(self.root) for path in self.root.glob(pattern))
            self._matches[template, key] = sorted(
                path for path in found if path.name.count(".") <= Path(template).name.count(".")
            )
        return self._matches[template, key]


class ListingV2(Listing, layout_v2.LayoutV2):
    TASKS, EPISODES = layout_v2.TASKS, layout_v2.EPISODES

    def episodes(self) -> list[Entry]:
        entries, row = [], 0
        for line in self._objects(self.EPISODES):
            try:
                entries.append(self._entry(line, row))
                row += entries[-1].length
                for name in (name for name in ("episode_index", "length") if not isinstance(line[name], int)):
                    self.mistyped[name] = self.EPISODES, line[name]
            except Unreadable:
                self.damaged.add(self.EPISODES)
        return entries

    def stored_stats(self, keys: Collection[str]) -> Iterator[StoredStats]:
        for line in self._objects(layout_v2.EPISODE_STATS):
            stats = line.get("stats")
            for key in keys if isinstance(stats, dict) else ():
                yield layout_v2.EPISODE_STATS, line.get("episode_index"), key, line["stats"].get(key)

    def unlisted(self, index: int, length: int, data: Path) -> Entry | None:
        entry = self._entry({"episode_index": index, "length": length}, 0)
        return entry if entry.data == data else None

    def renumbered(self, entry: Entry, index: int) -> Entry:
        line = entry.extra | {"episode_index": index, "tasks": entry.tasks, "length": entry.length}
        return self._entry(line, entry.first_row)

    def taken_out(self, listed: int) -> set[int]:
        """Writers store an episode's statistics last. So one that has them, and is not counted, was listed once."""
        lines = self.episode_stats([]) if listed == self.info.total_episodes else {}
        return set(lines)

    def _read_tasks(self) -> dict[int, str]:
        tasks = {}
        for line in self._objects(self.TASKS):
            try:
                tasks[int(line["task_index"])] = str(line["task"])
            except Unreadable:
                self.damaged.add(self.TASKS)
        return tasks

    def _objects(self, name: Path) -> Iterator[dict[str, Any]]:
        if not (self.root / name).is_file():
            self.damaged |= {name} if self.info.total_episodes else set()
            return
        with (self.root / name).open("rb") as lines:
            for line in lines:
                try:
                    yield dict(json.loads(line))
                except Unreadable:
                    (self.damaged if line.strip() else self.blank_lines).add(name)


class ListingV3(Listing, layout_v3.LayoutV3):
    TASKS, EPISODES = layout_v3.TASKS, Path("meta/episodes")

    def episodes(self) -> list[Entry]:
        entries = []
        if self.info.total_episodes and not self._episode_files():
            self.damaged.add(self.EPISODES)
        for name, file in self._files():
            for row in self._rows(name, file, [key for key in file.schema_arrow.names if not key.startswith("stats/")]):
                try:
                    entries.append(self._listed(name, row))
                except (DatasetError, *Unreadable):
                    self.damaged.add(name)
        return entries

    def stored_stats(self, keys: Collection[str]) -> Iterator[StoredStats]:
        """A feature at a time, since each column that is being read holds megabytes."""
        for name, file in self._files():
            for key in keys:
                columns = {f"stats/{key}/{stat}": stat for stat in COMPARED_STATS}
                for row in self._rows(name, file, ["episode_index", *columns]):
                    index = row.pop("episode_index", None)
                    yield name, index, key, {columns[column]: value for column, value in row.items()} or None

    def unlisted(self, index: int, length: int, data: Path) -> Entry | None:
        return Entry(index, length, [], 0, data, {})

    def renumbered(self, entry: Entry, index: int) -> Entry:
        return replace(entry, index=index)

    def taken_out(self, listed: int) -> set[int]:
        """An episode's statistics go with its row, so nothing is left to tell."""
        return set()

    def _listed(self, name: Path, row: dict[str, Any]) -> Entry:
        """What a row lacks of its episode's place can be found from the files."""
        cameras = [f"videos/{key}" for key in self.info.videos]
        counts = [f"{prefix}/{part}_index" for prefix in ("data", *cameras) for part in ("chunk", "file")]
        for column in ("episode_index", "length", "dataset_from_index", "dataset_to_index", *counts):
            if not (isinstance(value := row.get(column), int) and value >= 0):
                self.mistyped[column] = name, value
                row[column] = value if layout_v3.is_whole(value) or column == "episode_index" else _NOWHERE
        for column in (f"{prefix}/{end}_timestamp" for prefix in cameras for end in ("from", "to")):
            if not (isinstance(value := row.get(column), int | float) and 0 <= value < _NOWHERE):
                self.mistyped[column], row[column] = (name, value), _NOWHERE
        entry = self._entry({"tasks": None} | row)
        self.last_rows[entry.index] = row["dataset_to_index"]
        ends = {key: row[f"videos/{key}/to_timestamp"] for key in entry.videos}
        return replace(entry, videos={k: ListedClip(c.path, c.start_s, ends[k]) for k, c in entry.videos.items()})

    def _read_tasks(self) -> dict[int, str]:
        if self.info.total_episodes or (self.root / self.TASKS).exists():
            with suppress(DatasetError, *Unreadable):
                tasks = layout_v3.LayoutV3(self.root, self.info.model_copy(update={"total_tasks": 1})).tasks
                return {int(number): text for number, text in tasks.items() if isinstance(text, str)}
            self.damaged.add(self.TASKS)
        return {}

    def _files(self) -> Iterator[tuple[Path, pq.ParquetFile]]:
        for path in self._episode_files():
            name = path.relative_to(self.root)
            try:
                with pq.ParquetFile(path, buffer_size=1 << 14, pre_buffer=False) as file:
                    _ = file.schema_arrow  # raises here if it is damaged
                    yield name, file
            except Unreadable:
                self.damaged.add(name)

    def _rows(self, name: Path, file: pq.ParquetFile, columns: list[str]) -> Iterator[dict[str, Any]]:
        try:
            for batch in file.iter_batches(100, columns=columns, use_threads=False):
                yield from batch.to_pylist()
        except Unreadable:
            self.damaged.add(name)
