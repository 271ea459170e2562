"""The interface to a dataset's lists of episodes and tasks, and to its file names, in any format version."""

from __future__ import annotations

import glob
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from recorder.errors import DatasetError
from recorder.meta.format.info import INFO, Info, SettingError, has_lerobot_stats, inside
from recorder.meta.format.layouts.list_damage import PARSE_ERRORS, UNKNOWN, ListDamage
from recorder.meta.format.stats import Stats
from recorder.text import canonical

_MAX_NUMBER = 2**53  # a float64 holds every whole number below this
StoredStats = tuple[Path, Any, str, Any]  # the file, the episode number, a feature, and its statistics or None


@dataclass(frozen=True, slots=True)
class Clip:
    path: Path
    start_s: float = 0.0  # episodes of other tools may share a file
    end_s: float = field(default=UNKNOWN, compare=False)  # as listed. Known only when reading with a `ListDamage`

    def __str__(self) -> str:
        return f"{self.path} from {self.start_s:.3f} to {self.end_s:.3f} s"


@dataclass(frozen=True, slots=True)
class Entry:
    """Where an episode's rows and videos are. Paths are relative to the root."""

    index: int
    length: int
    tasks: list[str]
    first_row: int
    data: Path
    videos: dict[str, Clip]
    extra: dict[str, Any] = field(default_factory=dict)  # the episode's other values in the list

    @property
    def files(self) -> list[Path]:
        return [self.data, *(clip.path for clip in self.videos.values())]

    def __post_init__(self) -> None:
        counts, starts = (self.index, self.length, self.first_row), [clip.start_s for clip in self.videos.values()]
        if not all(0 <= number < _MAX_NUMBER for number in (*counts, *starts)):
            raise ValueError(f"episode {self.index} has a number out of range")


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a new episode's video is. The default is the start of a new file."""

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
    """Bytes that replace a file, or are appended to it."""

    path: Path
    data: bytes | Iterator[bytes]  # a long list comes in pieces, which are made from the existing list
    append: bool = False


class Layout(ABC):
    """Reads a dataset's lists of episodes and tasks, and adds to them in memory; `changes` says what to write.

    A damaged list raises DatasetError. With `damage`, the layout records it there and returns what it can read.
    """

    EPISODES: ClassVar[Path]
    TASKS: ClassVar[Path]
    STATS_LIST: ClassVar[Path | None] = None  # holds each episode's statistics, if the episode list does not
    DATA_PATH: ClassVar[str]
    VIDEO_PATH: ClassVar[str]
    DEPTH_FLAG: ClassVar[str]
    TIME_DTYPE: ClassVar[str] = "float32"  # of `timestamp`, in a new dataset
    HAS_DEPTH: ClassVar[bool] = False
    HAS_LANGUAGE: ClassVar[bool] = False
    SHARES_FILES: ClassVar[bool] = False  # a file may hold several episodes, so the list says where each one is
    NEEDS_MODALITY: ClassVar[bool] = False  # GR00T is this format's main reader

    def __init__(self, root: Path, info: Info, damage: ListDamage | None = None) -> None:
        self.root, self.info, self.damage = root, info, damage
        self.has_episode_stats = info.codebase_version != "v2.0"
        self.started_empty = self.has_fixed_splits = False
        self._video_files: dict[str, list[Path]] = {}
        self._paths: dict[str, Path] = {}  # episodes that share a file share its path, which is slow to make and hash
        self._new_tasks: dict[int, str] = {}

    def start_empty(self) -> None:
        """Ignores the existing lists: the episodes that are added will replace them."""
        self.started_empty, self.has_fixed_splits, self.tasks = True, bool(self.info.splits), {}

    @cached_property
    def tasks(self) -> dict[int, str]:
        return self._read_tasks()

    @cached_property
    def _task_numbers(self) -> dict[str, int]:
        return {text: index for index, text in reversed(self.tasks.items())}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {canonical(text): text for text in reversed(self.tasks.values())}

    def spelling(self, task: str) -> str:
        """The task as the dataset lists it, which may differ in spaces or invisible characters."""
        return task if task in self._task_numbers else self._spellings.get(canonical(task), task)

    def list_tasks(self, texts: Iterable[str]) -> None:
        """Adds each text that is new, exactly as it is, so that a copy keeps all of its source's tasks."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._task_numbers]:
            for index, text in enumerate(new, max(self.tasks, default=-1) + 1):
                self._spellings.setdefault(canonical(text), text)
                self.tasks[index] = self._new_tasks[index] = text
                self._task_numbers[text] = index
        self.info.total_tasks = len(self.tasks)

    def task_indices(self, texts: Iterable[str]) -> dict[str, int]:
        """The `task_index` of each text. Adds the tasks that are not listed in any spelling."""
        numbers = {}
        for text in dict.fromkeys(texts):
            self.list_tasks([listed := self.spelling(text)])
            numbers[text] = self._task_numbers[listed]
        return numbers

    def keep(self, entries: list[Entry]) -> bool:
        """After `start_empty`, copies the first entries of the existing list. False if they cannot be copied."""
        if not self._keep(len(entries)):
            return False
        self._count(len(entries), sum(entry.length for entry in entries))
        return True

    def add(self, new: NewEpisode) -> Entry:
        """Gives the next episode its number and its files."""
        stats = {key: stat for key, stat in new.stats.items() if has_lerobot_stats(key, self.info.features[key])}
        entry = self._add(replace(new, stats=stats, tasks=list(dict.fromkeys(map(self.spelling, new.tasks)))))
        self._count(1, new.length)
        return entry

    def can_renumber(self, old: Layout, keys: Collection[str]) -> bool:
        """Whether the existing list, which `old` reads, has statistics of these features for `add_renumbered`."""
        self._paths = old._paths
        with suppress(DatasetError):
            return self._lists_stats({key for key in keys if has_lerobot_stats(key, self.info.features[key])})
        return False

    def add_renumbered(self, old: Entry) -> Entry:
        """Like `add`, for an episode of the existing list, whose statistics stay. Add them in their old order."""
        entry = self._add_renumbered(old)
        self._count(1, old.length)
        return entry

    @staticmethod
    def stats_shape(shape: tuple[int, ...], is_window: bool = False) -> tuple[int, ...]:
        """The shape of each statistic of a column. The samples of a window are pooled."""
        return shape[is_window:]

    def extra_totals(self, episodes: int) -> dict[str, int]:
        """The totals that only this format has in `info.json`, for that many episodes."""
        return {}

    @abstractmethod
    def episodes(self) -> list[Entry]: ...

    @abstractmethod
    def stored_stats(self, keys: Collection[str], names: Collection[str] | None = None) -> Iterator[StoredStats]:
        """Streams each episode's statistics of these features, unchecked. Those not in `names` may be left out."""

    def episode_stats(self, keys: Collection[str]) -> dict[int, dict[str, Any]]:
        """`stored_stats` by episode and feature, as far as they can be read."""
        found: dict[Any, dict[str, Any]] = {}
        with suppress(DatasetError):
            for _, index, key, stats in self.stored_stats(keys):
                if isinstance(index, int | float):
                    found.setdefault(index, {}).update({} if stats is None else {key: stats})
        return found

    @abstractmethod
    def with_task_texts(self, texts: Mapping[str, str]) -> Iterator[Change]:
        """The lists, with these tasks under their new texts. The texts of all tasks must stay distinct."""

    @abstractmethod
    def path_values(self, index: int) -> dict[str, int]:
        """The values for the path templates, if this episode shares no file with another."""

    def own_files(self, index: int) -> list[Path]:
        """The data file and the videos of this episode, if it shares no file with another."""
        place = self.path_values(index)
        return [self._data_file(**place), *(self._video_file(key, **place) for key in self.info.videos)]

    def has_own_files(self, entry: Entry) -> bool:
        return entry.files == self.own_files(entry.index) and not any(clip.start_s for clip in entry.videos.values())

    def data_files(self) -> set[Path]:
        """The frame tables on disk, listed or not."""
        return {*self._matching(self.info.data_path or self.DATA_PATH), *self._matching("data/chunk-*/[ef]*.parquet")}

    def video_files(self, key: str) -> list[Path]:
        """A camera's videos on disk at the first call, listed or not."""
        if key not in self._video_files:
            self._video_files[key] = self._matching(self.info.video_path or self.VIDEO_PATH, key)
        return self._video_files[key]

    def require_right_paths(self) -> None:
        """Raises if a path template is invalid, or matches no file while the usual template does."""
        self.own_files(0)
        for name, usual, keys in ("data_path", self.DATA_PATH, [""]), ("video_path", self.VIDEO_PATH, self.info.videos):
            given = getattr(self.info, name) or usual
            is_wrong = given != usual and not any(self._matching(given, key) for key in keys)
            if is_wrong and any(self._matching(usual, key) for key in keys):
                raise SettingError(self.root, f"has {given!r}, which matches no file", name, usual)

    def renumbered(self, entry: Entry, index: int) -> Entry:
        """The entry that the list would give if it had this episode number."""
        return replace(entry, index=index)

    @abstractmethod
    def changes(self) -> Iterator[Change]:
        """What to write for the additions since the last call. Also updates `info`, which the caller writes last."""

    @abstractmethod
    def with_subtask_entries(self, extras: Mapping[int, Mapping[str, Any]]) -> Iterator[Change]:
        """The episode list, with each episode's subtasks replaced by those in its `extras`."""

    @abstractmethod
    def list_files(self) -> list[Path]:
        """The files that list the episodes and the tasks."""

    @abstractmethod
    def last_episode(self) -> Entry | None:
        """Parses no other episode. Raises if the list does not end where `info.json` says."""

    @abstractmethod
    def whole_set_stats(self, stats: dict[str, Stats]) -> dict[str, Stats] | None:
        """The part of `stats` that belongs in `stats.json`. None if there should be no such file."""

    @abstractmethod
    def _read_tasks(self) -> dict[int, str]: ...

    @abstractmethod
    def _keep(self, episodes: int) -> bool: ...

    @abstractmethod
    def _add(self, new: NewEpisode) -> Entry: ...

    @abstractmethod
    def _lists_stats(self, keys: set[str]) -> bool: ...

    @abstractmethod
    def _add_renumbered(self, old: Entry) -> Entry: ...

    @contextmanager
    def _reading(self, name: Path) -> Iterator[None]:
        """Guards the reading of a list file, or of one entry in it."""
        try:
            yield
        except (DatasetError, *PARSE_ERRORS) as error:
            if self.damage:
                self.damage.unreadable.add(name)
            elif isinstance(error, DatasetError):
                raise
            else:
                raise DatasetError(
                    f"{self.root / name} is missing or damaged ({error!r}). Restore it, or use another folder."
                ) from None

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
            if (name := template.format(**values)) not in self._paths:
                self._paths[name] = inside(self.root, name)
            return self._paths[name]
        except (KeyError, IndexError, ValueError, TypeError):
            key, usual = ("video_path", self.VIDEO_PATH) if "video_key" in values else ("data_path", self.DATA_PATH)
            problem = f"has {template!r}, which is not a {self.info.codebase_version} path"
            raise SettingError(self.root, problem, key, usual) from None

    def _matching(self, template: str, key: str = "") -> list[Path]:
        """The files that a path template matches. A name with an extra suffix, like `file-000.old.mp4`, does not."""
        pattern = re.sub(r"\{(\w+)[^}]*\}", lambda m: glob.escape(key) if m[1] == "video_key" else "[0-9]*", template)
        dots = Path(template).name.count(".")
        names = sorted(glob.iglob(pattern, root_dir=self.root), key=lambda name: name.split("/"))  # noqa: PTH207
        return [self._paths.get(name) or Path(name) for name in names if name.rpartition("/")[2].count(".") <= dots]

    def _miscounted(self, listed: int) -> DatasetError:
        return DatasetError(
            f"{self.root / INFO} counts {self.info.total_episodes} episodes, but their list ends at {listed}: "
            "the program that wrote it did not finish. `recorder check --repair` fixes it."
        )


def is_all_train(splits: Mapping[str, Any], episodes: int) -> bool:
    """Whether every episode is in `train`. After another tool's edit, that split often runs past the end."""
    end = re.fullmatch(r"\s*0*\s*:\s*(\d{0,15})\s*", str(splits.get("train", ":")))
    return splits.keys() <= {"train"} and end is not None and int(end[1] or episodes) >= episodes


def task_list(stored: object) -> list[str]:
    return [str(task) for task in (stored if isinstance(stored, list) else [stored] if stored else [])]
