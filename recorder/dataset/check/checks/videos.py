"""Checks from the videos' packets that each row has its own frame, and decodes a sample of the images, or all."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from recorder.dataset.check.checks.timing import TimingCheck
from recorder.dataset.check.findings import LEROBOTS
from recorder.dataset.check.locate.clip_places import ClipLocator, follow_ledger
from recorder.dataset.check.reading.image_sample import ClipSample, StillFacts
from recorder.dataset.check.reading.readings import Readings
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.compose.video_integrity import is_as_recorded, valid_packet_times
from recorder.dataset.quality.cameras import ImageFacts
from recorder.errors import DatasetError
from recorder.media.decode import TOLERANCE_S
from recorder.media.frame_times import FrameTimes
from recorder.meta.format.info import INFO
from recorder.meta.format.layouts.base import Clip, Entry

_UNDECODABLE = "has an image of {} that does not decode"


class VideoCheck:
    def __init__(self, readings: Readings, timing: TimingCheck, verify: bool) -> None:
        """`verify` also looks for the damage that would stop an export."""
        checked = self._checked = readings.checked
        self._readings, self._timing, self._verify = readings, timing, verify
        self._is_intact: dict[Path, bool] = {}
        self._searched: dict[Path, FrameTimes] = {}  # shared files, and files searched for misplaced clips
        self._unused: dict[Path, int] = {}  # how many frames of each file belong to no episode so far
        self.sizes: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)  # by camera and episode
        self.codecs: set[str] = set()
        # GR00T's own samples declare a camera that has no files. With no video at all, the files are simply missing.
        self._keys = [key for key in checked.info.videos if checked.layout.video_files(key)] or [*checked.info.videos]
        for key in (key for key in checked.info.videos if key not in self._keys):
            checked.fault("camera", f"declares the camera {key}, which has no files", INFO, blocks=LEROBOTS)

    def find(self, rows_moved: bool, rows_are_whole: bool) -> None:
        """Corrects the clips in `checked.entries`, and drops the unlisted episodes that have no video."""
        checked = self._checked
        for key in self._keys:
            has_moved = follow_ledger(self._readings, key)
            if checked.layout.SHARES_FILES:
                may_search = checked.rows_are_in_order and not has_moved
                ClipLocator(checked, key, self._cached_times).find(rows_moved, may_search)
        for index, key in product(checked.unlisted, checked.info.videos.keys() - {*self._keys}):
            checked.set_clip(index, key, Clip(Path("videos", key, "none.mp4")))
        for index in [index for index in checked.unlisted if not checked.entries[index].videos.keys() >= {*self._keys}]:
            checked.unlisted.remove(index)
            del checked.entries[index], checked.runs[index]
        self._users = Counter(clip.path for entry in checked.entries.values() for clip in entry.videos.values())
        self._lengths = Counter(entry.length for entry in checked.entries.values())
        self._may_hold_others = not rows_are_whole

    def check(self, index: int, stills: Mapping[str, StillFacts]) -> dict[str, ImageFacts]:
        """Returns what each colour camera's images show."""
        checked, images = self._checked, {}
        for key in [key for key in self._keys if index not in checked.lost and self._has_frames(index, key)]:
            entry = checked.entries[index]
            try:
                images[key] = self._decode(entry, key)
            except DatasetError:
                self._mark_damaged(_UNDECODABLE.format(key), entry.videos[key].path, index)
        for key, still in stills.items():
            images[key] = still.images
            if still.size:
                self.sizes[key][index] = still.size
            if not still.decodes:
                self._mark_damaged(_UNDECODABLE.format(key), checked.entries[index].data, index)
        return {key: facts for key, facts in images.items() if facts}

    def finish(self) -> set[Path]:
        """Returns the files that hold more than their episodes' frames."""
        surplus = {path: frames for path, frames in self._unused.items() if frames > 0}
        lost = {clip.path for index in self._checked.lost for clip in self._checked.entries[index].videos.values()}
        for path in (path for path in surplus if path not in lost):
            self._checked.warn("frames", f"has {surplus[path]} frames that belong to no episode", path)
        return {*surplus, *lost}

    def _mark_damaged(self, message: str, path: Path, index: int) -> None:
        readings = self._readings
        remedy = Remedy.SET_ASIDE_DEEP if readings.deep or readings.was_damaged(path) else Remedy.SET_ASIDE
        self._checked.mark_lost("damaged", message, path, index, remedy)
        readings.note_damage(path)

    def _has_frames(self, index: int, key: str) -> bool:
        """Returns whether each row has a frame, with a timestamp close enough to the row's to be found."""
        checked, entry = self._checked, self._checked.entries[index]
        clip = entry.videos[key]
        times, frames = self._frames(clip)
        if len(frames) != entry.length and (other := self._misplaced(entry, key)):
            checked.correct_clip(index, key, Clip(other), f"puts its video in {clip.path}, but it is in {other}")
            times, frames = self._frames(clip := Clip(other))
        if not len(times):
            checked.mark_unreadable(clip.path, index)
            return False
        self._unused[clip.path] = self._unused.get(clip.path, len(times)) - len(frames)
        if len(frames) != entry.length:
            checked.mark_lost("frames", f"has {len(frames)} frames for {entry.length} rows", clip.path, index)
            return False
        if self._is_other_episodes_file(clip.path):
            checked.mark_lost("shared", "is another episode's video too", clip.path, index)
            return False
        verify = self._verify or self._readings.was_damaged(clip.path)
        if verify and not self._verified(clip.path, index, key) and self._users[clip.path] == 1:
            self._mark_damaged("is damaged inside", clip.path, index)
            return False
        self.sizes[key][index] = times.size
        self.codecs.add(times.codec)
        start_s = times.seconds_at(frames.start)
        if abs(start_s - clip.start_s) > TOLERANCE_S:
            message = f"starts its video at {clip.start_s:.4f} s of {clip.path}, but it starts at {start_s:.4f} s"
            checked.correct_clip(index, key, replace(clip, start_s=start_s), message)
        seconds = times.seconds[frames.start : frames.stop] - start_s + times.first_s
        return self._timing.add_frames(index, clip.path, frames.start, seconds) < 0.5 / checked.fps

    def _frames(self, clip: Clip) -> tuple[FrameTimes, range]:
        times = self._frame_times(clip.path)
        every = range(len(times))
        if self._checked.layout.SHARES_FILES and (self._users[clip.path] > 1 or clip.start_s or self._may_hold_others):
            return times, every[times.number_at(clip.start_s) : times.number_at(clip.end_s)]
        return times, every

    def _misplaced(self, entry: Entry, key: str) -> Path | None:
        """Finds the episode's video elsewhere: by its name in another chunk, or by a length that is unique."""
        checked, own = self._checked, entry.videos[key].path
        is_unique = self._lengths[entry.length] == 1 and any(e.length == entry.length for e in checked.listed)
        files = [path for path in checked.layout.video_files(key) if self._users[path] < 2]
        if not is_unique:
            files = [path for path in files if path.name == own.name and not checked.layout.SHARES_FILES]
        fitting = [path for path in files if len(self._cached_times(path)) == entry.length]
        return fitting[0] if len(fitting) == 1 else None

    def _verified(self, name: Path, index: int, key: str) -> bool:
        if name not in self._is_intact:
            path, record = self._checked.root / name, self._checked.ledger.get(index)
            self._is_intact[name] = False
            with suppress(DatasetError):
                recorded = record.checksums.get(key) if record else None
                self._is_intact[name] = is_as_recorded(path, recorded) or bool(len(valid_packet_times(path)))
        return self._is_intact[name]

    def _is_other_episodes_file(self, path: Path) -> bool:
        root = self._checked.root
        if (root / path).is_symlink():
            return Path(os.path.relpath((root / path).resolve(), root)) in self._users
        return not self._checked.layout.SHARES_FILES and self._users[path] > 1

    def _decode(self, entry: Entry, key: str) -> ImageFacts | None:
        """Raises DatasetError if an image does not decode."""
        readings, clip = self._readings, entry.videos[key]
        sample = ClipSample(clip.start_s, entry.length, readings.deep, self._checked.features[key].is_depth)
        # If a shared file is damaged inside, only decoding shows which of its episodes are affected.
        if not readings.deep and (readings.was_damaged(clip.path) or not self._is_intact.get(clip.path, True)):
            readings.images(clip.path, sample._replace(every_row=True))
        return readings.images(clip.path, sample) if sample.is_decoded else None

    def _cached_times(self, path: Path) -> FrameTimes:
        self._searched[path] = self._frame_times(path)
        return self._searched[path]

    def _frame_times(self, path: Path) -> FrameTimes:
        return self._searched[path] if path in self._searched else self._readings.frame_times(path)
