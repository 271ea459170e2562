"""Checks that each row has a picture of its own, from the videos' packets, and decodes a few pictures or all."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
from av.video.reformatter import VideoReformatter

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.checks.timing import TimingCheck
from recorder.dataset.check.findings import LEROBOTS
from recorder.dataset.check.locate.clip_places import ClipPlaces
from recorder.dataset.check.locate.listing import ListedClip, clip_of
from recorder.dataset.check.locate.recorded_clips import follow_ledger
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.compose.video_integrity import is_as_recorded, sound_packet_times
from recorder.errors import DatasetError
from recorder.media.decode import TOLERANCE_S
from recorder.media.frame_times import FrameTimes, TimedVideo
from recorder.media.stills import decode_still
from recorder.media.thumbnails import Thumbnails, thumbnail
from recorder.meta.format.info import INFO
from recorder.meta.format.layout import Clip, Entry

_SAMPLES = 6  # of each episode and camera
_DEEP_SAMPLE_EVERY = 15


class VideoCheck:
    def __init__(self, checked: CheckedDataset, timing: TimingCheck, deep: bool, verify: bool) -> None:
        """With `verify`, it also looks for the damage that stops an export."""
        self._checked, self._timing, self._deep, self._verify = checked, timing, deep, verify
        self._set_aside = Remedy.SET_ASIDE_DEEP if deep else Remedy.SET_ASIDE
        self._converters: dict[str, VideoReformatter] = defaultdict(VideoReformatter)  # a new one is slow to start
        self._is_whole: dict[Path, bool] = {}
        self._open: dict[str, tuple[Path, TimedVideo | None, FrameTimes]] = {}  # the last file of each camera
        self._times: dict[Path, FrameTimes] = {}  # of the files that were searched for footage
        self._unused: dict[Path, int] = {}  # frames, in files that episodes share
        self.sizes: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)  # by camera and episode
        self.codecs: set[str] = set()
        # GR00T's own samples declare a camera that has no files. With no video at all, the files are simply missing.
        self._keys = [key for key in checked.info.videos if checked.layout.video_files(key)] or [*checked.info.videos]
        for key in (key for key in checked.info.videos if key not in self._keys):
            checked.fault("camera", f"declares the camera {key}, which has no files", INFO, blocks=LEROBOTS)

    def find(self, rows_moved: bool, rows_are_whole: bool) -> None:
        """Corrects the clips of `suspect.entries`, and leaves out the unlisted episodes that have none."""
        checked = self._checked
        for key in self._keys:
            has_moved = follow_ledger(checked, key)
            if checked.is_v3:
                ClipPlaces(checked, key, partial(self._searched, key)).find(
                    rows_moved, may_search=checked.rows_are_in_order and not has_moved
                )
        for index, key in product(checked.unlisted, checked.info.videos.keys() - {*self._keys}):
            checked.set_clip(index, key, Clip(Path("videos", key, "none.mp4")))
        for index in [index for index in checked.unlisted if not checked.entries[index].videos.keys() >= {*self._keys}]:
            checked.unlisted.remove(index)
            del checked.entries[index], checked.runs[index]
        self._users = Counter(clip.path for entry in checked.entries.values() for clip in entry.videos.values())
        self._lengths = Counter(entry.length for entry in checked.entries.values())
        self._may_hold_others = not rows_are_whole

    def check(self, index: int, table: pa.Table) -> dict[str, Thumbnails]:
        checked, pictures = self._checked, {}
        stills = [key for key in checked.info.stills if key in table.column_names]
        filmed = [key for key in self._keys if index not in checked.lost and self._has_frames(index, key)]
        for key in [*filmed, *stills]:
            entry, every = checked.entries[index], range(len(table))
            sampled = {*np.linspace(0, len(table) - 1, _SAMPLES).astype(int).tolist()}
            try:
                # In a shared file that is damaged inside, only decoding tells which episodes are.
                if self._deep or (key in filmed and not self._is_whole.get(entry.videos[key].path, True)):
                    pictures[key] = self._decode(entry, key, table, every, {*sampled, *every[::_DEEP_SAMPLE_EVERY]})
                elif not checked.features[key].is_depth:
                    pictures[key] = self._decode(entry, key, table, sorted(sampled), sampled)
            except DatasetError:
                path = entry.data if key in stills else entry.videos[key].path
                checked.lose("damaged", f"has a picture of {key} that does not decode", path, index, self._set_aside)
        return pictures

    def finish(self) -> set[Path]:
        """Returns the files that hold more than their episodes' frames."""
        self.close()
        surplus = {path: frames for path, frames in self._unused.items() if frames > 0}
        lost = {clip.path for index in self._checked.lost for clip in self._checked.entries[index].videos.values()}
        for path in (path for path in surplus if path not in lost):
            self._checked.warn("frames", f"has {surplus[path]} frames that belong to no episode", path)
        return {*surplus, *lost}

    def close(self) -> None:
        while self._open:
            if reader := self._open.popitem()[1][1]:
                reader.close()

    def _has_frames(self, index: int, key: str) -> bool:
        """And they are near enough to the grid to be found by their time."""
        checked, entry = self._checked, self._checked.entries[index]
        clip = clip_of(entry, key)
        times, frames = self._frames(key, clip)
        if len(frames) != entry.length and (other := self._misplaced(entry, key)):
            checked.repoint(index, key, ListedClip(other), f"puts its footage in {clip.path}, but it is in {other}")
            times, frames = self._frames(key, clip := ListedClip(other))
        if not len(times):
            checked.lose_file(clip.path, index)
            return False
        self._unused[clip.path] = self._unused.get(clip.path, len(times)) - len(frames)
        if len(frames) != entry.length:
            checked.lose("frames", f"has {len(frames)} frames for {entry.length} rows", clip.path, index)
            return False
        if self._is_anothers(clip.path):
            checked.lose("shared", "is another episode's footage too", clip.path, index)
            return False
        if self._verify and not self._verified(clip.path, index, key) and self._users[clip.path] == 1:
            checked.lose("damaged", "is damaged inside", clip.path, index, self._set_aside)
            return False
        self.sizes[key][index] = times.size
        self.codecs.add(times.codec)
        start_s = times.seconds_at(frames.start)
        if abs(start_s - clip.start_s) > TOLERANCE_S:
            message = f"starts its footage at {clip.start_s:.4f} s of {clip.path}, but it starts at {start_s:.4f} s"
            checked.repoint(index, key, replace(clip, start_s=start_s), message)
        seconds = times.seconds[frames.start : frames.stop] - start_s + times.first_s
        return self._timing.add_frames(index, clip.path, frames.start, seconds) < 0.5 / checked.fps

    def _frames(self, key: str, clip: ListedClip) -> tuple[FrameTimes, range]:
        times = self._opened(key, clip.path)
        every = range(len(times))
        if self._checked.is_v3 and (self._users[clip.path] > 1 or clip.start_s or self._may_hold_others):
            return times, every[times.number_at(clip.start_s) : times.number_at(clip.end_s)]
        return times, every

    def _misplaced(self, entry: Entry, key: str) -> Path | None:
        """The one file that has its name in another chunk, or that has as many frames as it alone has rows."""
        checked, own = self._checked, entry.videos[key].path
        is_unique = self._lengths[entry.length] == 1 and any(e.length == entry.length for e in checked.listed)
        files = [path for path in checked.layout.video_files(key) if self._users[path] < 2]
        if not is_unique:
            files = [path for path in files if path.name == own.name and not checked.is_v3]
        fitting = [path for path in files if len(self._searched(key, path)) == entry.length]
        return fitting[0] if len(fitting) == 1 else None

    def _verified(self, name: Path, index: int, key: str) -> bool:
        if name not in self._is_whole:
            path, record = self._checked.root / name, self._checked.ledger.get(index)
            self._is_whole[name] = False
            with suppress(DatasetError):
                recorded = record.checksums.get(key) if record else None
                self._is_whole[name] = is_as_recorded(path, recorded) or bool(len(sound_packet_times(path)))
        return self._is_whole[name]

    def _is_anothers(self, path: Path) -> bool:
        root = self._checked.root
        if (root / path).is_symlink():
            return Path(os.path.relpath((root / path).resolve(), root)) in self._users
        return not self._checked.is_v3 and self._users[path] > 1

    def _decode(self, entry: Entry, key: str, table: pa.Table, rows: range | list[int], kept: set[int]) -> Thumbnails:
        feature, thumbnails = self._checked.features[key], {}
        clip: Clip | None = entry.videos.get(key)
        for row in rows:
            is_kept = row in kept and not feature.is_depth
            if clip and (reader := self._open[key][1]):
                if (frame := reader.frame_at(clip.start_s + row / self._checked.fps)).is_corrupt:
                    raise DatasetError
                rgb = self._converters[key].reformat(frame, format="rgb24").to_ndarray() if is_kept else None
            else:
                rgb = decode_still(table[key][row].as_py(), key, feature.depth_scale)
                self.sizes[key][entry.index] = rgb.shape[1], rgb.shape[0]
            if rgb is not None and is_kept:
                thumbnails[row] = thumbnail(rgb)
        return thumbnails

    def _searched(self, key: str, path: Path) -> FrameTimes:
        if path not in self._times:
            self._times[path] = self._opened(key, path)
        return self._times[path]

    def _opened(self, key: str, path: Path) -> FrameTimes:
        last, reader, times = self._open.get(key, (None, None, FrameTimes(self._checked.fps)))
        if last != path:
            if reader:
                reader.close()
            reader, times = None, FrameTimes(self._checked.fps)
            with suppress(DatasetError, AttributeError):
                if not self._checked.obstacle(path):
                    reader = TimedVideo(self._checked.root / path, self._checked.fps)
                    times = self._times[path] if path in self._times else reader.frame_times()
            self._open[key] = path, reader, times
        return times
