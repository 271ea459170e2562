"""Checks that each row has its picture, from the videos' packets, and decodes a few pictures or all."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pyarrow as pa

from recorder.dataset.check.findings import LEROBOTS
from recorder.dataset.check.suspect import Suspect
from recorder.dataset.shape import filmed
from recorder.dataset.video import TOLERANCE_S, VideoFile, open_video
from recorder.errors import DatasetError
from recorder.meta.arrays import Array
from recorder.meta.info import INFO
from recorder.meta.layout import Entry
from recorder.writers.stills import decode_still
from recorder.writers.thumbnails import Thumbnails, thumbnail

_SAMPLES = 6  # of each episode and camera
_DEEP_SAMPLE_EVERY = 15


@dataclass
class _Opened:
    path: Path
    times: Array  # of its frames, in order
    size: tuple[int, int] = (0, 0)
    problem: tuple[str, str] | None = None
    reader: VideoFile | None = None


class Videos:
    def __init__(self, suspect: Suspect, deep: bool, sample: bool) -> None:
        self._suspect, self._deep, self._sample = suspect, deep, sample
        self._open: dict[str, _Opened] = {}
        self._users = Counter(clip.path for entry in suspect.listed for clip in entry.videos.values())
        self._unused: dict[Path, int] = {}  # frames, in files that episodes share
        self._listed = {entry.index: entry.length for entry in suspect.listed}
        self._unfinished = suspect.is_v3 and suspect.info.total_episodes > len(suspect.listed)
        self.keys = filmed(suspect, suspect.listed)
        for key in (key for key in suspect.info.videos if key not in self.keys):
            suspect.fault("camera", f"declares the camera {key}, which has no files", INFO, blocks=LEROBOTS)

    def frames(self, key: str, path: Path) -> int:
        return len(self._opened(key, path).times)

    def check(self, entry: Entry, table: pa.Table) -> dict[str, Thumbnails]:
        pictures = {}
        stills = [key for key in self._suspect.info.stills if key in table.column_names]
        for key in [*(key for key in self.keys if self._has_frames(entry, key)), *stills]:
            try:
                pictures[key] = self._decode(entry, key, table)
            except DatasetError:
                path = entry.data if key in stills else entry.videos[key].path
                self._suspect.lose("damaged", "has a picture that does not decode", path, entry.index)
        return pictures

    def finish(self) -> set[Path]:
        """Returns the files that hold more than their episodes' frames."""
        self.close()
        surplus = {path: frames for path, frames in self._unused.items() if frames > 0}
        lost = {clip.path for index in self._suspect.lost for clip in self._suspect.entries[index].videos.values()}
        for path in (path for path in surplus if path not in lost):
            self._suspect.warn("frames", f"has {surplus[path]} frames that belong to no episode", path)
        return {*surplus, *lost}

    def close(self) -> None:
        while self._open:
            if reader := self._open.popitem()[1].reader:
                reader.close()

    def _has_frames(self, entry: Entry, key: str) -> bool:
        suspect, clip = self._suspect, entry.videos[key]
        video = self._opened(key, clip.path)
        if video.problem:
            suspect.lose(*video.problem, clip.path, entry.index)
            return False
        times, half = video.times, 0.5 / suspect.fps
        unlisted = entry.index not in self._listed
        if suspect.is_v3 and (self._users[clip.path] > 1 or self._unfinished or unlisted):
            span_s = self._listed.get(entry.index, entry.length) / suspect.fps
            times = times[slice(*np.searchsorted(times, [clip.start_s - half, clip.start_s + span_s - half]))]
            self._unused[clip.path] = self._unused.get(clip.path, len(video.times)) - len(times)
        if len(times) != entry.length:
            suspect.lose("frames", f"has {len(times)} frames for {entry.length} rows", clip.path, entry.index)
            return False
        feature = suspect.features[key]
        if len(feature.shape) != 3 or video.size != feature.size:
            message = "is {}x{}, but is declared as {}".format(*video.size, list(feature.shape))
            suspect.fault("size", message, clip.path, entry.index, remedy=f"Correct {INFO}, or discard the episode")
        error = np.abs(times - clip.start_s - np.arange(entry.length) / suspect.fps).max()
        if error > TOLERANCE_S:
            message = f"has frames up to {error * 1e3:.1f} ms off the grid"
            remedy = f"Encode it again at a constant {suspect.fps:g} fps, or discard the episode"
            suspect.fault("time", message, clip.path, entry.index, remedy=remedy)
        return bool(error < half)

    def _decode(self, entry: Entry, key: str, table: pa.Table) -> Thumbnails:
        suspect, thumbnails = self._suspect, {}
        spread = np.linspace(0, entry.length - 1, _SAMPLES).astype(int).tolist()
        sampled = {*spread, *(range(0, entry.length, _DEEP_SAMPLE_EVERY) if self._deep else ())}
        sampled = sampled if self._sample and not suspect.features[key].is_depth else set()
        for row in range(entry.length) if self._deep else sorted(sampled):
            if key in entry.videos:
                video, seconds = self._open[key], entry.videos[key].start_s + row / suspect.fps
                video.reader = video.reader or VideoFile(suspect.root / video.path, suspect.fps)
                if video.reader.frame_at(seconds).is_corrupt:
                    raise DatasetError
                rgb = video.reader.rgb_at(seconds) if row in sampled else None
            else:
                rgb = decode_still(table[key][row].as_py(), key, suspect.features[key].depth_scale)
            if rgb is not None and row in sampled:
                thumbnails[row] = thumbnail(rgb)
        return thumbnails

    def _opened(self, key: str, path: Path) -> _Opened:
        last = self._open.get(key)
        if last is None or last.path != path:
            if last and last.reader:
                last.reader.close()
            self._open[key] = self._read(path)
        return self._open[key]

    def _read(self, path: Path) -> _Opened:
        if problem := self._suspect.obstacle(path):
            return _Opened(path, np.empty(0), problem=problem)
        try:
            with open_video(self._suspect.root / path) as video:
                stream = video.streams.video[0]
                whole = (p for p in video.demux(stream) if not p.is_corrupt and not p.is_discard)
                ticks = np.sort(np.fromiter((p.pts for p in whole if p.pts is not None), np.int64))
                size = stream.codec_context.width, stream.codec_context.height
                return _Opened(path, ticks * float(stream.time_base or 0), size)
        except (DatasetError, av.FFmpegError, AttributeError):
            return _Opened(path, np.empty(0), problem=("damaged", "is cut short or damaged"))
