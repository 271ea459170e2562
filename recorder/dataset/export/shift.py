"""Pairs each row with a later or an earlier frame of a camera, to undo that camera's lag."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export.trim import keep_rows
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError
from recorder.meta.format.schema import IMAGE_PREFIX, capture_columns
from recorder.text import Tell, counted


def shifts_in_frames(dataset: Dataset, lags_ms: Mapping[str, float], tell: Tell) -> dict[str, int]:
    """Keyed by feature. A positive lag means that the image is older than its row's state."""
    shifts, notes, frame_ms = dict[str, int](), [], 1000 / dataset.fps
    for camera, lag_ms in lags_ms.items():
        if (key := dataset.camera_key(camera)) in shifts:
            raise InputError(f"{key} is given two shifts. Give it one.")
        if key not in dataset.stored_cameras:
            raise InputError(f"{dataset.root} has no videos of {key}, so there is nothing to shift.")
        if not math.isfinite(exact := lag_ms * dataset.fps / 1000):
            raise InputError(f"The shift of {camera} must be a number of milliseconds, not {lag_ms}.")
        if not (frames := round(exact)):
            raise InputError(
                f"A shift of {lag_ms:g} ms rounds to no frame: at {dataset.fps:g} fps, a frame is {frame_ms:.1f} ms. "
                f"Leave {camera} as it is."
            )
        shifts[key], rest_ms = frames, round(lag_ms - frames * frame_ms, 1) + 0.0
        notes.append(
            f"{camera}: {lag_ms:g} ms rounds to {counted(abs(frames), 'frame')}, so each row gets the image from "
            f"{abs(frames) * frame_ms:.1f} ms {'later' if frames > 0 else 'earlier'}. That leaves {rest_ms:g} ms."
        )
    for note in notes:
        tell(note)
    return shifts


def shift_cameras(copies: Sequence[EpisodeCopy], shifts: Mapping[str, int], tell: Tell) -> None:
    """Row i gets frame i + shift, and its camera's `capture.*` values. The rows that would lack a frame are cut."""
    first, last = -min(0, *shifts.values()), max(0, *shifts.values())
    columns = {name: n for key, n in shifts.items() for name in (key, *capture_columns(key.removeprefix(IMAGE_PREFIX)))}
    before = sum(len(copy.rows) for copy in copies)
    for copy in copies:
        episode = copy.episode
        if not (rows := range(max(copy.rows.start, first), min(copy.rows.stop, len(episode) - last))):
            raise InputError(
                f"The shift leaves none of the {counted(len(copy.rows), 'row')} of episode {episode.index}. "
                "Give it in milliseconds, or leave that episode out with --episodes."
            )
        keep_rows(copy, rows)
        copy.shifts = columns
    ends = [f"the {name} {count}" for name, count in (("first", first), ("last", last)) if count]
    cut = before - sum(len(copy.rows) for copy in copies)
    tell(f"Cutting off {counted(cut, 'row')} that would lack an image: {' and '.join(ends)} of each episode.")
