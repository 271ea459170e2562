"""A ROS 2 bag: a folder of MCAP or SQLite files, or one SQLite file."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from recorder.errors import InputError
from recorder.sources.recordings.bags.bag import Bag
from recorder.sources.recordings.bags.compression import ZSTD_SUFFIX
from recorder.sources.recordings.bags.mcap_storage import McapStorage
from recorder.sources.recordings.bags.metadata import MAX_YAML_BYTES, bag_information, custom_data
from recorder.sources.recordings.bags.sqlite_storage import SqliteStorage, log_of
from recorder.sources.recordings.bags.storage import Storage, UnreadableError
from recorder.sources.recordings.search import natural_order

_METADATA = "metadata.yaml"
_STORAGE = re.compile(r"[^.].*\.(mcap|db3)(\.zstd)?", re.IGNORECASE)
# A file of a split bag is NAME_3.mcap, or since ROS 2 Lyrical 3_NAME_DATE.mcap.
_SPLIT = [
    re.compile(r"(?P<number>\d+)_(?P<name>.+)_\d{4}(_\d\d){2}-\d\d(_\d\d){2}\.\w+"),
    re.compile(r"(?P<name>.+)_(?P<number>\d+)\.\w+"),
]
_LONGEST_SPLIT_GAP_NS = 10**9


class Rosbag2(Bag):
    @classmethod
    def claims(cls, path: Path) -> bool:
        if not path.is_dir():
            return path.name.lower().endswith((".db3", ".db3.zstd")) and path.is_file()
        with suppress(OSError):
            if "rosbag2_bagfile_information" not in (text := _metadata_text(path)):
                return cls._is_split(path)
            names = _present(path)  # several bags may have been copied into one folder, with the metadata of the last
            return all(name in text for name in names) or len({_place_in_split(name)[0] or name for name in names}) == 1
        return False

    @staticmethod
    def open_storage(path: Path, note: Callable[[str], None]) -> Storage:
        return (SqliteStorage if _plain_name(path).lower().endswith(".db3") else McapStorage)(path, note)

    def files(self) -> list[Path]:
        return [each for file in self.storage_files() for each in (file, log_of(file)) if each.is_file()]

    def storage_files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        files = _present(self.path)
        listed = self._information.get("relative_file_paths")
        names = (
            [PureWindowsPath(name).name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []
        )
        names = [name.removesuffix(ZSTD_SUFFIX) for name in names if _STORAGE.fullmatch(name)]
        if not files.keys() & names and len(files) >= len(names):  # renamed, or nothing lists them
            names = _with_gaps(list(files))
        elif series := {_place_in_split(name)[0] for name in names} - {""}:  # the list may be older than the last files
            names += [name for name in files if name not in names and _place_in_split(name)[0] in series]
        return [files.get(name, self.path / name) for name in dict.fromkeys(names)]

    def read_metadata(self) -> dict[str, str]:
        return custom_data(self._information) if self._information else super().read_metadata()

    @cached_property
    def _information(self) -> dict[str, Any]:
        return bag_information(_metadata_text(self.path)) if self.path.is_dir() else {}

    @classmethod
    def _is_split(cls, folder: Path) -> bool:
        """With no metadata, names alone do not tell a split bag from a series of takes. Its files leave no pause."""
        files = _present(folder)
        places = {_place_in_split(name): path for name, path in files.items()}
        if len(places) < 2 or len({name for name, _ in places}) > 1 or any(p.is_dir() for p in folder.iterdir()):
            return False
        pairs = [
            (path, places[name, number + 1]) for (name, number), path in places.items() if (name, number + 1) in places
        ]
        gaps = [gap for pair in pairs[:3] if (gap := cls._gap_ns(*pair)) is not None]
        return all(abs(gap) < _LONGEST_SPLIT_GAP_NS for gap in gaps) if gaps else next(iter(places))[0] == folder.name

    @classmethod
    def _gap_ns(cls, earlier: Path, later: Path) -> int | None:
        """None if a file has no readable message."""
        with (
            suppress(UnreadableError, InputError, ValueError),
            closing(cls.open_storage(earlier, lambda _: None)) as first,
            closing(cls.open_storage(later, lambda _: None)) as second,
        ):
            if any(channel.message_encoding != "cdr" for channel in first.channels.values()):
                return _LONGEST_SPLIT_GAP_NS  # rosbag2 did not write it
            return min(chunk.start_ns for chunk in second.chunks) - max(chunk.end_ns for chunk in first.chunks)
        return None


def _metadata_text(folder: Path) -> str:
    if not (folder / _METADATA).is_file():
        return ""
    with (folder / _METADATA).open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_YAML_BYTES)


def _plain_name(path: Path) -> str:
    return path.name.removesuffix(ZSTD_SUFFIX)


def _present(folder: Path) -> dict[str, Path]:
    """By name without `.zstd`. Of both forms it takes the plain one, as a kill may have cut the compression short."""
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir(), key=natural_order):
        if _STORAGE.fullmatch(path.name) and path.is_file():
            files.setdefault(_plain_name(path), path)
    return files


def _place_in_split(name: str) -> tuple[str, int]:
    match = next(filter(None, (pattern.fullmatch(name) for pattern in _SPLIT)), None)
    return (match["name"], int(match["number"])) if match else ("", 0)


def _with_gaps(names: list[str]) -> list[str]:
    """Adds a name for the first file of each gap in the numbers."""
    complete, expected = [], 0
    for name in names:
        series, number = _place_in_split(name)
        if series and number > expected and len(names) > 1:
            complete.append(f"{series}_{expected}{Path(name).suffix}")
        complete.append(name)
        expected = number + 1
    return complete
