"""What the HDF5 formats share: each array of images is a stream, and all other arrays are the fields of one more."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from recorder.errors import InputError
from recorder.meta.format.arrays import Array
from recorder.sources.discovery import FoundSource, StatedPart
from recorder.sources.protocols.payloads import Payload
from recorder.sources.protocols.stored_images import image_frames
from recorder.sources.recordings.rows.base import (
    SIGNALS,
    LostRows,
    Row,
    RowRecording,
    camera_stream,
    left_out,
    packed,
    signal_stream,
)
from recorder.sources.recordings.rows.hdf5_arrays import DAMAGED, GroupArrays, RowArray, encoded, find_arrays
from recorder.sources.recordings.rows.hdf5_file import open_hdf5
from recorder.text import counted

_ABOUT = {
    "pixels": "images",
    "encoded": "JPEG or PNG images",
    "depth": "depth, taken to be in millimetres",
    "float depth": "depth, in metres",
}


@dataclass(frozen=True)
class Hdf5Facts:
    """What a file's attributes say, or its format implies."""

    rate_hz: float | None = None
    task: str | None = None
    succeeded: bool | None = None
    is_simulated: bool = False
    is_upside_down: bool = False
    has_depth_in_metres: bool = False  # where it is float
    knows_colors: bool = True
    swapped: Collection[str] = field(default_factory=set)  # the arrays whose JPEGs have red and blue exchanged


class Hdf5Recording(RowRecording):
    LEADING: tuple[str, ...] = ()  # the first of these arrays that exists gives the number of rows
    IGNORED: tuple[str, ...] = ()

    @abstractmethod
    def group(self, root: Any) -> Any:
        """The group that holds this recording's arrays."""

    @abstractmethod
    def facts(self, root: Any, arrays: Mapping[str, RowArray]) -> Hdf5Facts: ...

    @abstractmethod
    def layout(self, root: Any, arrays: Mapping[str, RowArray]) -> list[StatedPart]: ...

    def stored_rate(self) -> float | None:
        return self._described[0].rate_hz

    def task(self) -> str | None:
        return self._described[0].task

    def succeeded(self) -> bool | None:
        return self._described[0].succeeded

    def streams(self) -> list[FoundSource]:
        return self._described[1]

    def rows(self, streams: Collection[str], lost: LostRows) -> Iterator[Row]:
        with self._opened() as (_, found, facts):
            cameras = {path: name for path, name in _camera_names(found).items() if name in streams}
            signals = [path for path, array in found.arrays.items() if array.kind == "numbers" and SIGNALS in streams]
            arrays = {path: found.arrays[path] for path in (*signals, *cameras)}
            readers = {path: array.values(found.rows) for path, array in arrays.items()}
            for path, array in arrays.items():
                if array.written < found.rows:
                    lost.add(f"{path} ends early", array.written, found.rows - array.written)
            for path in (path for path, why in found.left_out.items() if why == DAMAGED):
                lost.add(f"{path} cannot be read", 0, found.rows)
            for number in range(min(found.rows, max((array.written for array in arrays.values()), default=0))):
                fields, frames = {}, {}
                for path, reader in readers.items():
                    value = next(reader, None)
                    if value is not None and path not in cameras:
                        fields[path] = value if value.ndim else value.item()
                    elif value is not None and (image := _frames(value, arrays[path], path, facts)):
                        frames[cameras[path]] = image
                    elif number < arrays[path].written:
                        lost.add(f"{path} cannot be read", number)
                yield Row(number, frames | ({SIGNALS: packed(fields)} if fields else {}))

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, GroupArrays, Hdf5Facts]]:
        with open_hdf5(self.path) as root:
            found = find_arrays(self.group(root), self.LEADING, self.IGNORED)
            if not found.rows:
                why = next((f"{p}: {found.left_out[p]}" for p in self.LEADING if p in found.left_out), "")
                where = " ".join(filter(None, (str(self.path), self.part)))
                raise InputError(f"{where} has no rows ({why or f'no {self.LEADING[0]}'}). Leave it out.")
            facts = self.facts(root, found.arrays)
            for path, array in list(found.arrays.items()):
                if array.kind == "float depth" and not facts.has_depth_in_metres:
                    found.left_out[path] = "it is depth in a unit that the file does not give"
                    del found.arrays[path]
            yield root, found, facts

    @cached_property
    def _described(self) -> tuple[Hdf5Facts, list[FoundSource]]:
        with self._opened() as (root, found, facts):
            layout = self.layout(root, found.arrays)
            # A range of a longer array would take other joints, with no error.
            sizes = {part.path: found.arrays[part.path].size for part in layout if part.chosen}
            streams = [signal_stream(SIGNALS, counted(found.rows, "row"), layout, **{"expect": sizes} if sizes else {})]
            turned = ", turned upright" if facts.is_upside_down else ""
            for path, name in _camera_names(found).items():
                about = f"{path}: {_ABOUT[found.arrays[path].kind]}{turned}"
                streams.append(camera_stream(name, about, facts.is_simulated))
            return facts, streams + [left_out(path, why) for path, why in found.left_out.items()]


def _camera_names(found: GroupArrays) -> dict[str, str]:
    """By path. It is the array's own name, unless two would share it. Depth comes last."""
    names, paths = {}, (path for path, array in found.arrays.items() if array.kind != "numbers")
    for path in sorted(paths, key=lambda path: "depth" in path):
        above, _, name = path.rpartition("/")
        names[path] = f"{name}_depth" if "depth" in above and "depth" not in name else name
    uses = Counter([SIGNALS, *names.values()])
    return {path: name if uses[name] == 1 else f"/{path}" for path, name in names.items()}


def _frames(value: Any, array: RowArray, path: str, facts: Hdf5Facts) -> list[Payload] | None:
    if array.kind == "encoded":
        data = encoded(value)
        return image_frames(data, path in facts.swapped, is_guess=True) if data else None
    return image_frames(_pixels(value, facts), is_guess=not facts.knows_colors)


def _pixels(image: Array, facts: Hdf5Facts) -> Array:
    if image.ndim == 3:
        image = (np.moveaxis(image, 0, 2) if image.shape[0] < image.shape[2] and image.shape[0] <= 4 else image)[
            ..., :3
        ]
    if image.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            millimetres = np.rint(image.astype(np.float32) * 1000)
        image = np.where(np.isfinite(millimetres), millimetres, 0).clip(0, 2**16 - 1).astype(np.uint16)
    return image[::-1] if facts.is_upside_down else image


def as_outcome(value: object) -> bool | None:
    return bool(value) if value in (0, 1) else None
