"""As much of a dataset's lists of episodes as can be read, and the places of episodes that they lack."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta import layout_v2, layout_v3
from recorder.meta.info import Info
from recorder.meta.layout import Clip, Entry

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
FrameCount = Callable[[str, Path], int]  # of a camera's file
StoredStats = tuple[Path, Any, str, Any]  # the file, the episode's number, a feature, and its statistics or None
COMPARED_STATS = ("min", "max", "mean", "std")


class ListingV2(layout_v2.LayoutV2):
    TASKS, EPISODES = layout_v2.TASKS, layout_v2.EPISODES

    def __init__(self, root: Path, info: Info) -> None:
        super().__init__(root, info)
        self.damaged: set[Path] = set()
        self.blank_lines: set[Path] = set()

    def episodes(self) -> list[Entry]:
        entries, row = [], 0
        for line in self._objects(self.EPISODES):
            try:
                entries.append(self._entry(line, row))
                row += entries[-1].length
            except Unreadable:
                self.damaged.add(self.EPISODES)
        return entries

    def stored_stats(self, keys: Collection[str]) -> Iterator[StoredStats]:
        for line in self._objects(layout_v2.EPISODE_STATS):
            stats = line.get("stats")
            for key in keys if isinstance(stats, dict) else ():
                yield layout_v2.EPISODE_STATS, line.get("episode_index"), key, line["stats"].get(key)

    def place(self, index: int, length: int, data: Path, before: Entry | None, frames: FrameCount) -> Entry | None:
        entry = self._entry({"episode_index": index, "length": length}, 0)
        return entry if entry.data == data else None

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


class ListingV3(layout_v3.LayoutV3):
    TASKS, EPISODES = layout_v3.TASKS, Path("meta/episodes")

    def __init__(self, root: Path, info: Info) -> None:
        super().__init__(root, info)
        self.damaged: set[Path] = set()
        self.blank_lines: set[Path] = set()
        self._places: dict[Path, dict[str, int]] = {}

    def episodes(self) -> list[Entry]:
        entries = []
        self.place(0, 0, self._data_file(**self.own_place(0)), None, lambda *_: 0)  # raises if a template is wrong
        if self.info.total_episodes and not self._episode_files():
            self.damaged.add(self.EPISODES)
        for name, file in self._files():
            for row in self._rows(name, file, [key for key in file.schema_arrow.names if not key.startswith("stats/")]):
                try:
                    entries.append(self._entry(row))
                except DatasetError:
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

    def place(self, index: int, length: int, data: Path, before: Entry | None, frames: FrameCount) -> Entry | None:
        """Writers put each episode's video straight after the one before, or at the start of the next file."""
        videos = {}
        for key in self.info.videos:
            if index == 0:
                videos[key] = Clip(self._video_file(key, **self._after(None)))
            elif before is None or not frames(key, (clip := before.videos[key]).path):
                return None
            elif frames(key, clip.path) > round(clip.start_s * self.info.fps) + before.length:
                videos[key] = Clip(clip.path, clip.start_s + before.length / self.info.fps)
            else:
                videos[key] = Clip(self._video_file(key, **self._after(self._places[clip.path])))
        return Entry(index, length, [], 0, data, videos)

    def _read_tasks(self) -> dict[int, str]:
        if self.info.total_episodes or (self.root / self.TASKS).exists():
            with suppress(DatasetError, *Unreadable):
                tasks = layout_v3.LayoutV3(self.root, self.info.model_copy(update={"total_tasks": 1})).tasks
                return {int(number): text for number, text in tasks.items() if isinstance(text, str)}
            self.damaged.add(self.TASKS)
        return {}

    def _video_file(self, key: str, **place: int) -> Path:
        path = super()._video_file(key, **place)
        self._places[path] = place
        return path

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
