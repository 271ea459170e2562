"""LeRobot v2.0 and v2.1: files named after their episode, and lists in JSON lines."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from recorder.errors import DatasetError
from recorder.meta.format.info import Info
from recorder.meta.format.layout import Change, Clip, Entry, Layout, NewEpisode, task_list
from recorder.meta.format.stats import Stats

EPISODES = Path("meta/episodes.jsonl")
EPISODE_STATS = Path("meta/episodes_stats.jsonl")
TASKS = Path("meta/tasks.jsonl")
_EPISODE_STATS = ("min", "max", "mean", "std", "count")
_GROOT_STATS = ("mean", "std", "min", "max", "q01", "q99")  # N1.5 slices every entry it finds, so `count` breaks it
# GR00T's cleaning script cuts rows out of datasets with this column, and leaves `stats.json` as it was. Training
# trusts that file if it finds one, and otherwise makes a true one.
_SONIC_POSE = "teleop.smpl_pose"


def _encoded(line: dict[str, Any]) -> bytes:
    return json.dumps(line, default=str).encode()


class LayoutV2(Layout):
    DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    DEPTH_FLAG = "video.is_depth_map"
    TIME_DTYPE = "float64"  # GR00T N1.5 and Evo-1 find a picture by its time, and float32 rounds to the neighbour
    NEEDS_MODALITY = True

    def __init__(self, root: Path, info: Info) -> None:
        super().__init__(root, info)
        self._new_lines: dict[Path, list[bytes]] = {}

    def episodes(self) -> list[Entry]:
        entries, row = [], 0
        with self._lines(EPISODES, self.info.total_episodes) as lines:
            for line in map(json.loads, lines):
                entries.append(self._entry(line, row))
                row += entries[-1].length
        return entries

    def episode_stats(self, keys: Collection[str]) -> dict[int, dict[str, Any]]:
        found = {}
        with suppress(DatasetError), self._lines(EPISODE_STATS, 0) as lines:
            for line in map(json.loads, lines):
                found[line["episode_index"]] = {key: line["stats"][key] for key in keys if key in line["stats"]}
        return found

    def own_place(self, index: int) -> dict[str, int]:
        return {"episode_chunk": index // self.info.chunks_size, "episode_index": index}

    def list_files(self) -> list[Path]:
        return [EPISODES, EPISODE_STATS, TASKS]

    def last_episode(self) -> Entry | None:
        with self._lines(EPISODES, self.info.total_episodes) as lines:
            last = json.loads(lines[-1]) if lines else None
            listed = last["episode_index"] + 1 if last else 0
            if listed != self.info.total_episodes:
                raise self._miscounted(listed)
            return self._entry(last, self.info.total_frames - last["length"]) if last else None

    def whole_set_stats(self, stats: dict[str, Stats]) -> dict[str, Stats] | None:
        if _SONIC_POSE in self.info.features and self.info.codebase_version != "v2.0":
            return None
        # From v2.1 only GR00T and Evo-1 read this file, and they want columns alone.
        keys = stats if self.info.codebase_version == "v2.0" else [key for key in stats if key in self.info.columns]
        return {key: {name: stats[key][name] for name in _GROOT_STATS} for key in keys}

    def _read_tasks(self) -> dict[int, str]:
        with self._lines(TASKS, self.info.total_tasks) as lines:
            return {int(line["task_index"]): str(line["task"]) for line in map(json.loads, lines)}

    def _keep(self, episodes: int) -> bool:
        kept = {}
        for name in (EPISODES,) if self.info.codebase_version == "v2.0" else (EPISODES, EPISODE_STATS):
            with suppress(DatasetError), self._lines(name, 0) as lines:
                if len(lines) >= episodes and json.loads(lines[episodes - 1])["episode_index"] == episodes - 1:
                    kept[name] = lines[:episodes]
            if name not in kept:
                return False
        self._new_lines = kept
        return True

    def _add(self, new: NewEpisode) -> Entry:
        number = {"episode_index": self.info.total_episodes}
        line = number | {"tasks": new.tasks, "length": new.length, **new.extra}
        self._new_lines.setdefault(EPISODES, []).append(_encoded(line))
        if self.info.codebase_version != "v2.0":
            chosen = {key: {name: stat[name] for name in _EPISODE_STATS} for key, stat in new.stats.items()}
            self._new_lines.setdefault(EPISODE_STATS, []).append(_encoded(number | {"stats": chosen}))
        return self._entry(line, self.info.total_frames)

    def _changes(self) -> Iterator[Change]:
        episodes = self.info.total_episodes
        totals = {
            "total_videos": episodes * len(self.info.videos),
            "total_chunks": -(-episodes // self.info.chunks_size),
        }
        for name, total in totals.items():
            setattr(self.info, name, total)
        if self._new_tasks:
            yield self._appended(TASKS, [_encoded({"task_index": n, "task": t}) for n, t in self._new_tasks.items()])
        yield from (self._appended(path, lines) for path, lines in self._new_lines.items())
        self._new_lines = {}

    def _appended(self, path: Path, lines: list[bytes]) -> Change:
        return Change(path, b"\n".join([*lines, b""]), append=not self.is_afresh)

    def _entry(self, line: dict[str, Any], first_row: int) -> Entry:
        index = int(line["episode_index"])
        place = self.own_place(index)
        videos = {key: Clip(self._video_file(key, **place)) for key in self.info.videos}
        extra = {name: value for name, value in line.items() if name not in ("episode_index", "tasks", "length")}
        tasks = task_list(line.get("tasks"))
        return Entry(index, int(line["length"]), tasks, first_row, self._data_file(**place), videos, extra)

    @contextmanager
    def _lines(self, name: Path, expected: int) -> Iterator[list[bytes]]:
        path = self.root / name
        try:
            content = path.read_bytes() if expected or path.exists() else b""
            yield [line for line in content.splitlines() if line.strip()]
        except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
            raise DatasetError(
                f"{path} is missing or damaged ({error!r}). Restore it, or use another folder."
            ) from None
