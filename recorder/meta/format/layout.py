"""Where a dataset keeps its episodes and tasks. The formats differ behind this interface, and nowhere else."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from recorder.errors import DatasetError
from recorder.meta.format.info import INFO, Info, SettingError, has_lerobot_stats, inside
from recorder.meta.format.stats import Stats

_MOST = 2**53


@dataclass(frozen=True)
class Clip:
    path: Path
    start_s: float = 0.0  # episodes of other tools may share a file


@dataclass(frozen=True)
class Entry:
    """An episode's place. Paths are relative to the root."""

    index: int
    length: int
    tasks: list[str]
    first_row: int
    data: Path
    videos: dict[str, Clip]
    extra: dict[str, Any] = field(default_factory=dict)  # whatever else its line or row in the list holds

    @property
    def files(self) -> list[Path]:
        return [self.data, *(clip.path for clip in self.videos.values())]

    def __post_init__(self) -> None:
        counts, starts = (self.index, self.length, self.first_row), [clip.start_s for clip in self.videos.values()]
        if not all(0 <= number < _MOST for number in (*counts, *starts)):
            raise ValueError(f"episode {self.index} has a number out of range")


@dataclass(frozen=True)
class Placement:
    """Where a new episode's video is: by default, from the start of a file of its own."""

    start_s: float = 0.0
    shares_last_file: bool = False


@dataclass(frozen=True)
class NewEpisode:
    length: int
    tasks: list[str]
    stats: dict[str, Stats]
    videos: Mapping[str, Placement]
    extra: Mapping[str, Any]


@dataclass(frozen=True)
class Change:
    """New content for a file, or more at its end."""

    path: Path
    data: bytes
    append: bool = False


class Layout(ABC):
    """Reads a dataset's lists of episodes and tasks, and adds to them in memory; `changes` says what to write."""

    DATA_PATH: ClassVar[str]
    VIDEO_PATH: ClassVar[str]
    DEPTH_FLAG: ClassVar[str]
    TIME_DTYPE: ClassVar[str] = "float32"  # of `timestamp`, in a new dataset
    HAS_DEPTH: ClassVar[bool] = False
    HAS_LANGUAGE: ClassVar[bool] = False
    SHARES_FILES: ClassVar[bool] = False
    NEEDS_MODALITY: ClassVar[bool] = False  # its main reader is GR00T

    def __init__(self, root: Path, info: Info) -> None:
        self.root = root
        self.info = info
        self.is_afresh = self.has_fixed_splits = False
        self._new_tasks: dict[int, str] = {}
        self._task_numbers: dict[str, int] | None = None

    def start_afresh(self) -> None:
        """Ignores the files at the root: what is added will replace them."""
        self.is_afresh, self.has_fixed_splits, self.tasks = True, bool(self.info.splits), {}

    @cached_property
    def tasks(self) -> dict[int, str]:
        return self._read_tasks()

    def task_indices(self, texts: Iterable[str]) -> dict[str, int]:
        """By text. Adds the tasks that are new."""
        if self._task_numbers is None:
            self._task_numbers = {text: index for index, text in reversed(self.tasks.items())}
        numbers, wanted = self._task_numbers, dict.fromkeys(texts)
        if new := [text for text in wanted if text not in numbers]:
            for index, text in enumerate(new, max(self.tasks, default=-1) + 1):
                self.tasks[index] = self._new_tasks[index] = text
                numbers[text] = index
        self.info.total_tasks = len(self.tasks)
        return {text: numbers[text] for text in wanted}

    def keep(self, entries: list[Entry]) -> bool:
        """Begins afresh with the first episodes that are at the root, as they are listed there, if they all are."""
        if not self._keep(len(entries)):
            return False
        self._count(len(entries), sum(entry.length for entry in entries))
        return True

    def add(self, new: NewEpisode) -> Entry:
        """Gives the next episode its number and its files."""
        stats = {key: stat for key, stat in new.stats.items() if has_lerobot_stats(key, self.info.features[key])}
        entry = self._add(replace(new, stats=stats))
        self._count(1, new.length)
        return entry

    def changes(self) -> list[Change]:
        """What has been added since the last call. `info` is brought up to date, for the caller to write last."""
        changes = list(self._changes())
        self._new_tasks = {}
        return changes

    @staticmethod
    def stats_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of each statistic of a column."""
        return shape

    @abstractmethod
    def episodes(self) -> list[Entry]: ...

    @abstractmethod
    def episode_stats(self, keys: Collection[str]) -> dict[int, dict[str, Any]]:
        """What is stored of these features' statistics, by episode. Unchecked, and without what cannot be read."""

    @abstractmethod
    def own_place(self, index: int) -> dict[str, int]:
        """What fills the path templates for this episode, when each episode has files of its own."""

    def has_own_files(self, entry: Entry) -> bool:
        place = self.own_place(entry.index)
        names = [(self.info.data_path or self.DATA_PATH).format(**place)]
        names += [(self.info.video_path or self.VIDEO_PATH).format(video_key=key, **place) for key in entry.videos]
        return names == list(map(str, entry.files)) and not any(clip.start_s for clip in entry.videos.values())

    @abstractmethod
    def list_files(self) -> list[Path]:
        """Those that list the episodes and the tasks."""

    @abstractmethod
    def last_episode(self) -> Entry | None:
        """Without reading the rest. Raises if the list does not end where `info.json` says."""

    @abstractmethod
    def whole_set_stats(self, stats: dict[str, Stats]) -> dict[str, Stats] | None:
        """The part of these that belongs in `stats.json`. None if there should be no such file."""

    @abstractmethod
    def _read_tasks(self) -> dict[int, str]: ...

    @abstractmethod
    def _keep(self, episodes: int) -> bool: ...

    @abstractmethod
    def _add(self, new: NewEpisode) -> Entry: ...

    @abstractmethod
    def _changes(self) -> Iterator[Change]: ...

    def _count(self, episodes: int, frames: int) -> None:
        trains_on_all = is_all_train(self.info.splits, self.info.total_episodes) and not self.has_fixed_splits
        self.info.total_episodes += episodes
        self.info.total_frames += frames
        if trains_on_all:
            self.info.splits = {"train": f"0:{self.info.total_episodes}"}

    def _data_file(self, **place: int) -> Path:
        return self._fill(self.info.data_path or self.DATA_PATH, **place)

    def _video_file(self, key: str, **place: int) -> Path:
        return self._fill(self.info.video_path or self.VIDEO_PATH, video_key=key, **place)

    def _fill(self, template: str, **values: int | str) -> Path:
        try:
            return inside(self.root, template.format(**values))
        except (KeyError, IndexError, ValueError, TypeError):
            key, usual = ("video_path", self.VIDEO_PATH) if "video_key" in values else ("data_path", self.DATA_PATH)
            problem = f"has {template!r}, which is not a {self.info.codebase_version} path"
            raise SettingError(self.root, problem, key, usual) from None

    def _miscounted(self, listed: int) -> DatasetError:
        return DatasetError(
            f"{self.root / INFO} counts {self.info.total_episodes} episodes, but their list ends at {listed}: "
            "the program that wrote it did not finish. `recorder check --repair` mends it."
        )


def is_all_train(splits: Mapping[str, Any], episodes: int) -> bool:
    """Whether they hold no episode out. A lone `train` split often runs past the end, after another tool's edit."""
    end = re.fullmatch(r"\s*0*\s*:\s*(\d{0,15})\s*", str(splits.get("train", ":")))
    return splits.keys() <= {"train"} and end is not None and int(end[1] or episodes) >= episodes


def task_list(stored: object) -> list[str]:
    return [str(task) for task in (stored if isinstance(stored, list) else [stored] if stored else [])]
