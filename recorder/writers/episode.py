"""An episode that is being built: rows are buffered, and images are encoded into staged videos."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recorder.media.encode import Packet
from recorder.media.thumbnails import Thumbnails
from recorder.meta.format.arrays import Array, check_numbers, loses_whole_digits
from recorder.meta.format.schema import IMAGE_PREFIX
from recorder.meta.format.stats import Histogram
from recorder.writers.camera_track import CameraTrack
from recorder.writers.column_buffer import ColumnBuffer
from recorder.writers.template import Template
from recorder.writers.workspace.plan import Plan


@dataclass
class FinishedEpisode:
    """An episode that has all its rows, but no index yet."""

    tasks: list[str]  # one per row
    columns: dict[str, Array]
    videos: dict[str, Path]  # staged
    histograms: dict[str, Histogram]
    raw: Path | None = None  # the staged file of the take's messages
    problems: list[str] = field(default_factory=list)  # what could not be stored as it was sent
    thumbnails: dict[str, Thumbnails] = field(default_factory=dict)
    openings: dict[str, list[Array]] = field(default_factory=dict)  # see `CameraTrack.opening`
    ends: dict[str, list[Array]] = field(default_factory=dict)  # see `CameraTrack.ends`

    def stored_rate(self, fps: int) -> float | None:
        """Stored bytes per second of recording. None if the episode is shorter than a second."""
        files = [*self.videos.values(), *filter(None, [self.raw])]
        size = sum(path.stat().st_size for path in files) + sum(c.nbytes for c in self.columns.values())
        return size * fps / len(self.tasks) if len(self.tasks) >= fps else None


class EpisodeBuffer:
    def __init__(
        self,
        template: Template,
        plan: Plan,
        on_packet: Callable[[str, Packet], None] | None = None,
        opening_s: float = 0,
    ) -> None:
        self.template = template
        self.plan = plan
        rows = round(opening_s * template.info.fps)
        self.tracks = {
            key: CameraTrack(plan.new_file(), spec, partial(on_packet, key) if on_packet else None, rows)
            for key, spec in template.videos.items()
        }
        self._features = template.columns
        self._numbers = {key: ColumnBuffer(plan.folder) for key, f in self._features.items() if f.is_numeric}
        self._texts: dict[str, list[str]] = {key: [] for key in self._features if key not in self._numbers}
        self._tasks: list[str] = []
        self.overflows: Counter[str] = Counter()  # rows where a float was too large for its column, and became infinity
        self._rounded: set[str] = set()  # float columns that have changed a value by 1 or more

    def __len__(self) -> int:
        return len(self._tasks)

    def add(self, row: Mapping[str, Any], task: str) -> None:
        """`row` has a FrameImage for each video (None repeats the last image), and checked values for each column.

        Waits while the encoders are behind. A `capture.*` column that the row lacks holds 0.
        """
        self.wait_for_encoders()
        self.append(row, task)

    def wait_for_encoders(self) -> None:
        """Re-raises an encoder's error."""
        for track in self.tracks.values():
            track.send()

    def append(self, row: Mapping[str, Any], task: str) -> None:
        """Like `add`, but does not wait for the encoders."""
        packed = [self._pack(key, row) for key in self._numbers]
        images = [
            track.copy_of(row[key]) if isinstance(row[key], np.ndarray) else row[key]
            for key, track in self.tracks.items()
        ]
        for buffer, values in zip(self._numbers.values(), packed, strict=True):
            buffer.add(values)
        for key, texts in self._texts.items():
            texts.append(row[key])
        for track, image in zip(self.tracks.values(), images, strict=True):
            track.add(image)
        self._tasks.append(task)

    def finish(self) -> FinishedEpisode:
        for track in self.tracks.values():
            track.flush()
        for track in self.tracks.values():
            track.finish()
        columns: dict[str, Array] = {key: np.array(texts, object) for key, texts in self._texts.items()}
        for key, buffer in self._numbers.items():
            feature = self._features[key]
            columns[key] = buffer.finish(feature.dtype).reshape(len(self), *feature.shape)
        videos = {key: track.path for key, track in self.tracks.items()}
        histograms = {key: track.histogram for key, track in self.tracks.items()}
        thumbnails = {key: track.thumbnails for key, track in self.tracks.items()}
        openings = {key: track.opening for key, track in self.tracks.items() if track.opening}
        ends = {key: track.ends() for key, track in self.tracks.items()}
        problems = list(self.problems())
        return FinishedEpisode(self._tasks, columns, videos, histograms, None, problems, thumbnails, openings, ends)

    def problems(self) -> Iterator[str]:
        """What could not be stored as it was sent. Call this after `finish`."""
        for key in sorted(self._rounded):
            yield f"{key} has numbers too large for {self._features[key].dtype} to hold exactly, which were rounded"
        for key, track in self.tracks.items():
            if clipping := track.clipping():
                yield f"{key.removeprefix(IMAGE_PREFIX)} {clipping}"

    def close(self) -> None:
        """Stops the encoder threads, and deletes staged files that were not committed."""
        for track in self.tracks.values():
            track.stop()
        for buffer in self._numbers.values():
            buffer.close()
        self.plan.close()

    def _pack(self, key: str, row: Mapping[str, Any]) -> bytes:
        feature = self._features[key]
        if key not in row:
            return np.zeros(feature.shape, feature.dtype).tobytes()
        if _needs_no_checks(row[key], feature.dtype):
            return np.asarray(row[key], feature.dtype).tobytes()
        if isinstance(row[key], np.ndarray) and "int" in feature.dtype:  # NumPy silently wraps an array that overflows
            check_numbers(row[key], key, feature)
        try:
            with np.errstate(over="raise"):
                stored = np.asarray(row[key], feature.dtype)
        except FloatingPointError:
            self.overflows[key] += 1
            with np.errstate(over="ignore"):
                stored = np.asarray(row[key], feature.dtype)
        if stored is not row[key] and stored.dtype.kind == "f" and loses_whole_digits(row[key], stored):
            self._rounded.add(key)
        return stored.tobytes()


def _needs_no_checks(value: Any, dtype: str) -> bool:
    """The usual values of a recording. Checking them as arrays would take several times as long as storing them."""
    if type(value) is list and dtype in ("float32", "float64"):
        return bool(value) and type(value[0]) is float and max(map(abs, value)) < 2**24
    return type(value) in (int, bool) and dtype in ("int32", "int64")  # NumPy raises if it does not fit
