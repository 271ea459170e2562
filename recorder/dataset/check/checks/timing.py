"""Finds times that are off the grid of `frame_index / fps`, and whether the timestamps or the fps are wrong."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.findings import BY_TIME, LEROBOTS
from recorder.dataset.check.reading.row_facts import RowFacts
from recorder.dataset.check.remedies import Remedy
from recorder.media.decode import TOLERANCE_S
from recorder.media.frame_times import copy_onto_grid, rate_of
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import INFO
from recorder.meta.format.layouts.base import Clip
from recorder.meta.format.schema import MAX_FPS
from recorder.writers.workspace.workspace import Workspace, make_folder

_SAME_RATE = 0.05


class _Problem(NamedTuple):
    path: Path
    message: str
    rate: float  # at which those rows or frames run
    blocks: tuple[str, ...]


class TimingCheck:
    def __init__(self, checked: CheckedDataset) -> None:
        self._checked = checked
        self._problems: dict[int, list[_Problem]] = defaultdict(list)
        self._first_frames: dict[tuple[int, Path], int] = {}
        self._videos: set[Path] = set()  # to be put on the grid
        self.other_rates: dict[int, float] = {}  # the true fps of episodes that run at another rate
        self.too_coarse_for: set[str] = set()  # trainers that the timestamps mislead even on the grid

    def add_rows(self, index: int, path: Path, facts: RowFacts) -> None:
        self.too_coarse_for.update(facts.too_coarse_for)
        if wrong := facts.off_grid:
            self._problems[index].append(_Problem(path, wrong.message, wrong.rate, (*LEROBOTS, *wrong.misled)))

    def add_frames(self, index: int, path: Path, first_frame: int, times: Array) -> float:
        """Returns the frames' largest distance from the grid, in seconds."""
        self._first_frames[index, path] = first_frame
        error = float(np.abs(times - np.arange(len(times)) / self._checked.fps).max())
        if error > TOLERANCE_S:
            message = f"has frames up to {error * 1e3:.1f} ms off the grid"
            self._problems[index].append(_Problem(path, message, rate_of(times), BY_TIME))
        return error

    def finish(self) -> None:
        checked = self._checked
        rates = self.other_rates = {index: rate for index in self._problems if (rate := self._other_rate(index))}
        timed = {index for index, entry in checked.entries.items() if entry.length > 1} - checked.lost
        if rates and timed <= rates.keys() and not checked.holds_discards:
            fps = median(rates.values())
            value = f"{round(fps) if abs(round(fps) - fps) < 0.02 * fps else round(fps, 3)}"
            message = f"gives {checked.fps:g} fps, but the episodes run at {value}"
            checked.fault("time", message, INFO, remedy=Remedy.SET_VALUE, blocks=BY_TIME, key='"fps"', value=value)
            return
        for index, problems in self._problems.items():
            for path, message, _, blocks in () if index in rates else problems:
                is_video = (index, path) in self._first_frames
                if not (is_video and checked.holds_discards):
                    checked.fault("time", message, path, index, blocks=blocks)
                    self._videos |= {path} if is_video else set()
            if index in rates:
                checked.report_mismatch("time", f"runs at {rates[index]:.3g} fps, not at {checked.fps:g}", index)

    def put_videos_on_grid(self) -> None:
        """Stages a retimed copy of each video that is off the grid, and points `checked.episodes` to the copies."""
        checked = self._checked
        stage = Workspace(checked.root).stage.relative_to(checked.root)
        copies = {path: stage / f"video-{number}" for number, path in enumerate(self._videos)}
        for path, copy in copies.items():
            make_folder(checked.root / stage)
            copy_onto_grid(checked.file(path), checked.root / copy, checked.fps)
        checked.damaged_files |= {copy for path, copy in copies.items() if path in checked.damaged_files}
        for number, episode in enumerate(checked.episodes):
            moved = {
                key: Clip(copies[clip.path], self._first_frames[episode.index, clip.path] / checked.fps)
                for key, clip in episode.entry.videos.items()
                if clip.path in copies
            }
            entry = replace(episode.entry, videos=episode.entry.videos | moved)
            checked.episodes[number] = replace(episode, entry=entry)

    def _other_rate(self, index: int) -> float | None:
        """The rate of the episode's rows and videos, if all are off the grid and agree on a rate other than the fps."""
        rates, entry = [problem.rate for problem in self._problems[index]], self._checked.entries[index]
        videos = sum((index, clip.path) in self._first_frames for clip in entry.videos.values())
        if len(rates) <= videos or not 1 <= min(rates) <= MAX_FPS:
            return None
        agree, is_other = max(rates) / min(rates) - 1 < _SAME_RATE, abs(rates[0] / self._checked.fps - 1) > _SAME_RATE
        return rates[0] if agree and is_other and index not in self._checked.lost else None
