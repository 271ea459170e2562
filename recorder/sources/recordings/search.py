"""Finds the recordings in files and folders."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from recorder.errors import InputError
from recorder.plugins import RECORDINGS
from recorder.sources.recordings.base import Recording


def reader_of(path: Path) -> type[Recording] | None:
    """A lab's own formats are asked first, since a built-in one claims every HDF5 file."""
    names = dict.fromkeys([*RECORDINGS.added(), *RECORDINGS.names()])
    readers = (RECORDINGS.load(name, Recording) for name in names)
    return next((reader for reader in readers if reader.claims(path)), None)


def find_recordings(paths: Iterable[Path], rate_hz: int | None = None) -> list[Recording]:
    """In the order given, and within a folder by name, with `take_2` before `take_10`."""
    found: dict[Path, list[Recording]] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check its spelling.")
        if not (claimed := list(_search(path, set()))):
            formats = ", ".join(RECORDINGS.names())
            raise InputError(f"{path} holds no recording in a known format ({formats}). See docs/how-to/import.md.")
        for each, reader in claimed:
            found.setdefault(each.resolve(), [reader(each, part) for part in reader.parts(each)])
    recordings = [recording for parts in found.values() for recording in parts]
    for recording in recordings:
        recording.rate_hz = rate_hz
    return recordings


def _search(path: Path, seen: set[Path]) -> Iterator[tuple[Path, type[Recording]]]:
    if reader := reader_of(path):
        yield path, reader
    elif path.is_dir() and path.resolve() not in seen:
        seen.add(path.resolve())  # links may form a circle
        for inner in sorted(path.iterdir(), key=natural_order):
            if not inner.name.startswith("."):
                yield from _search(inner, seen)


def natural_order(path: Path) -> list[str | int]:
    return [int(piece) if number % 2 else piece for number, piece in enumerate(re.split(r"(\d+)", path.name))]
