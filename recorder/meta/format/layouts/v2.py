"""LeRobot v2.0 and v2.1: files named after their episode, and lists in JSON lines."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from recorder.errors import DatasetError
from recorder.meta.format.info import Info
from recorder.meta.format.layouts.base import Change, Clip, Entry, Layout, NewEpisode, StoredStats, task_list
from recorder.meta.format.layouts.list_damage import ListDamage
from recorder.meta.format.schema import CAPTURE_PREFIX
from recorder.meta.format.stats import Stats, shifted
from recorder.meta.format.subtask_entries import IS_SUBTASK_ENTRY

EPISODES = Path("meta/episodes.jsonl")
EPISODE_STATS = Path("meta/episodes_stats.jsonl")
TASKS = Path("meta/tasks.jsonl")
_EPISODE_STATS = ("min", "max", "mean", "std", "count")
_GROOT_STATS = ("mean", "std", "min", "max", "q01", "q99")  # N1.5 slices every entry it finds, so `count` breaks it
# GR00T's cleaning script cuts rows out of datasets with this column, and does not update `stats.json`. Training
# trusts an existing `stats.json`, and otherwise computes a correct one.
_SONIC_POSE = "teleop.smpl_pose"


def _encoded(line: dict[str, Any]) -> bytes:
    return json.dumps(line, default=str).encode()


class _OldLine(NamedTuple):
    """A line of an existing list, and what to add to its episode's number and to its rows' numbers."""

    number: int
    episodes: int = 0
    rows: int = 0

    def renumbered(self, line: bytes) -> bytes:
        if not (self.episodes or self.rows):
            return line
        values = from_json(line)
        values["episode_index"] += self.episodes
        for key, by in ("episode_index", self.episodes), ("index", self.rows):
            values["stats"][key] = {name: shifted(name, each, by) for name, each in values["stats"][key].items()}
        return to_json(values)


class LayoutV2(Layout):
    EPISODES, TASKS, STATS_LIST = EPISODES, TASKS, EPISODE_STATS
    DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    DEPTH_FLAG = "video.is_depth_map"
    TIME_DTYPE = "float64"  # GR00T N1.5 and Evo-1 find an image by its time, and float32 rounds to the neighbour
    NEEDS_MODALITY = True

    def __init__(self, root: Path, info: Info, damage: ListDamage | None = None) -> None:
        super().__init__(root, info, damage)
        self._new_lines: dict[Path, list[bytes | _OldLine]] = {}

    def extra_totals(self, episodes: int) -> dict[str, int]:
        return {"total_videos": episodes * len(self.info.videos), "total_chunks": -(-episodes // self.info.chunks_size)}

    def episodes(self) -> list[Entry]:
        entries, row = [], 0
        for line in self._lines(EPISODES, self.info.total_episodes):
            with self._reading(EPISODES):
                entries.append(self._entry(json.loads(line), row))
                row += entries[-1].length
        return entries

    def stored_stats(self, keys: Collection[str], names: Collection[str] | None = None) -> Iterator[StoredStats]:
        for line in self._lines(EPISODE_STATS, self.info.total_episodes if self.has_episode_stats else 0):
            with self._reading(EPISODE_STATS):
                values = json.loads(line)
                for key in keys if isinstance(values.get("stats"), dict) else ():
                    yield EPISODE_STATS, values.get("episode_index"), key, values["stats"].get(key)

    def renumbered(self, entry: Entry, index: int) -> Entry:
        line = entry.extra | {"episode_index": index, "tasks": entry.tasks, "length": entry.length}
        return self._entry(line, entry.first_row)

    def path_values(self, index: int) -> dict[str, int]:
        return {"episode_chunk": index // self.info.chunks_size, "episode_index": index}

    def with_subtask_entries(self, extras: Mapping[int, Mapping[str, Any]]) -> Iterator[Change]:
        lines = []
        for line in map(json.loads, self._lines(EPISODES, self.info.total_episodes)):
            others = {key: value for key, value in line.items() if not IS_SUBTASK_ENTRY(key)}
            lines.append(_encoded(others | dict(extras[int(line["episode_index"])])))
        yield Change(EPISODES, b"\n".join([*lines, b""]))

    def with_task_texts(self, texts: Mapping[str, str]) -> Iterator[Change]:
        tasks = ({"task_index": number, "task": texts.get(text, text)} for number, text in sorted(self.tasks.items()))
        episodes = (
            line | {"tasks": [texts.get(text, text) for text in task_list(line.get("tasks"))]}
            for line in map(json.loads, self._lines(EPISODES, self.info.total_episodes))
        )
        for name, lines in (TASKS, tasks), (EPISODES, episodes):
            yield Change(name, b"\n".join([*map(_encoded, lines), b""]))

    def list_files(self) -> list[Path]:
        return [EPISODES, EPISODE_STATS, TASKS]

    def last_episode(self) -> Entry | None:
        lines = list(self._lines(EPISODES, self.info.total_episodes))
        with self._reading(EPISODES):
            last = json.loads(lines[-1]) if lines else None
            listed = last["episode_index"] + 1 if last else 0
            if listed != self.info.total_episodes:
                raise self._miscounted(listed)
            return self._entry(last, self.info.total_frames - last["length"]) if last else None

    def whole_set_stats(self, stats: dict[str, Stats]) -> dict[str, Stats] | None:
        if _SONIC_POSE in self.info.features and self.has_episode_stats:
            return None
        # From v2.1 only GR00T and Evo-1 read this file, and they want no cameras in it.
        keys = [key for key in stats if key in self.info.columns] if self.has_episode_stats else stats
        return {key: {name: stats[key][name] for name in _GROOT_STATS} for key in keys}

    def _read_tasks(self) -> dict[int, str]:
        tasks = {}
        for line in self._lines(TASKS, self.info.total_episodes if self.damage else self.info.total_tasks):
            with self._reading(TASKS):
                values = json.loads(line)
                tasks[int(values["task_index"])] = str(values["task"])
        return tasks

    def _keep(self, episodes: int) -> bool:
        kept: dict[Path, list[bytes | _OldLine]] = {}
        for name in (EPISODES, EPISODE_STATS) if self.has_episode_stats else (EPISODES,):
            with suppress(DatasetError), self._reading(name):
                last = next(islice(self._lines(name, 0), episodes - 1, None), None)
                if last and json.loads(last)["episode_index"] == episodes - 1:
                    kept[name] = [_OldLine(number) for number in range(episodes)]
            if name not in kept:
                return False
        self._new_lines = kept
        return True

    def _lists_stats(self, keys: set[str]) -> bool:
        if not self.has_episode_stats:
            return True
        needed = {key for key in keys if not self._has_no_stats(key)}
        with self._reading(EPISODE_STATS):
            # A line with an empty statistic counts as missing.
            lines = (from_json(line) for line in self._lines(EPISODE_STATS, 1) if b"null" not in line)
            fit = [line["episode_index"] == n and line["stats"].keys() == needed for n, line in enumerate(lines)]
            return all(fit) and len(fit) == sum(1 for _ in self._lines(EPISODES, 1))

    def _has_no_stats(self, key: str) -> bool:
        return self.info.features[key].is_window and key.startswith(CAPTURE_PREFIX)

    def _add_renumbered(self, old: Entry) -> Entry:
        entry = self._add_line(old.tasks, old.length, old.extra)
        if self.has_episode_stats:
            line = _OldLine(old.index, entry.index - old.index, entry.first_row - old.first_row)
            self._new_lines.setdefault(EPISODE_STATS, []).append(line)
        return entry

    def _add_line(self, tasks: list[str], length: int, extra: Mapping[str, Any]) -> Entry:
        line = {"episode_index": self.info.total_episodes, "tasks": tasks, "length": length, **extra}
        self._new_lines.setdefault(EPISODES, []).append(_encoded(line))
        return self._entry(line, self.info.total_frames)

    def _add(self, new: NewEpisode) -> Entry:
        entry = self._add_line(new.tasks, new.length, new.extra)
        if self.has_episode_stats:
            chosen = {key: {name: stat[name] for name in _EPISODE_STATS} for key, stat in new.stats.items()}
            for key, feature in self.info.features.items():
                if feature.is_window and key in chosen:
                    # LeRobot 0.3 can append, and load a checkpoint, only if statistics have their feature's shape.
                    chosen[key] |= {name: [chosen[key][name]] * feature.shape[0] for name in _EPISODE_STATS[:-1]}
                    if self._has_no_stats(key):
                        del chosen[key]
            line = to_json({"episode_index": entry.index, "stats": chosen})  # five times as fast as `json` on floats
            self._new_lines.setdefault(EPISODE_STATS, []).append(line)
        return entry

    def changes(self) -> Iterator[Change]:
        for name, total in self.extra_totals(self.info.total_episodes).items():
            setattr(self.info, name, total)
        if self._new_tasks:
            yield self._appended(TASKS, [_encoded({"task_index": n, "task": t}) for n, t in self._new_tasks.items()])
        yield from (self._appended(path, lines) for path, lines in self._new_lines.items())
        self._new_lines, self._new_tasks = {}, {}

    def _appended(self, path: Path, lines: Iterable[bytes | _OldLine]) -> Change:
        return Change(path, self._completed(path, lines), append=not self.started_empty)

    def _completed(self, path: Path, lines: Iterable[bytes | _OldLine]) -> Iterator[bytes]:
        old = enumerate(self._lines(path, 1))
        for line in lines:
            if isinstance(line, bytes):
                yield line + b"\n"
            else:
                with self._reading(path):
                    found = line.renumbered(next(text for number, text in old if number == line.number))
                yield found + b"\n"

    def _entry(self, line: dict[str, Any], first_row: int) -> Entry:
        index = int(line["episode_index"])
        place = self.path_values(index)
        videos = {key: Clip(self._video_file(key, **place)) for key in self.info.videos}
        extra = {name: value for name, value in line.items() if name not in ("episode_index", "tasks", "length")}
        tasks = task_list(line.get("tasks"))
        entry = Entry(index, int(line["length"]), tasks, first_row, self._data_file(**place), videos, extra)
        if self.damage:
            mistyped = (name for name in ("episode_index", "length") if not isinstance(line[name], int))
            self.damage.mistyped |= {name: (EPISODES, line[name]) for name in mistyped}
        return entry

    def _lines(self, name: Path, expected: int) -> Iterator[bytes]:
        """The lines that are not blank. The file may be missing if no line is expected."""
        path = self.root / name
        if self.damage and path.is_file():
            path.open("rb").close()  # a lack of permission is not damage, and must stop a repair
        if expected or path.exists():
            with self._reading(name), path.open("rb") as file:
                for line in (line for chunk in file for line in chunk.splitlines()):
                    if line.strip():
                        yield line
                    elif self.damage:
                        self.damage.blank_lines.add(name)
