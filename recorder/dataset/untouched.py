"""Which episodes an edit need not write again."""

from __future__ import annotations

from collections.abc import Sequence

from recorder.dataset.parts import Part
from recorder.dataset.reader import Dataset
from recorder.meta.info import Info


def count_untouched(old: Dataset, parts: Sequence[Part], info: Info, tasks: list[str]) -> int:
    """How many of the first parts are in `old` already, just as they would be written."""
    form = {"features", "data_path", "video_path", "chunks_size"}
    if old.info.model_dump(include=form) != info.model_dump(include=form):
        return 0
    if old.tasks != dict(enumerate(dict.fromkeys(tasks))):
        return 0
    same = 0
    for part, episode in zip(parts, old, strict=False):
        if part.episode is not episode or episode.index != same or not part.is_unchanged:
            break
        same += 1
    later = {path for episode in old.episodes[same:] for path in episode.entry.files}
    is_own = (old.layout.has_own_files(e.entry) and later.isdisjoint(e.entry.files) for e in old.episodes[:same])
    return next((number for number, own in enumerate(is_own) if not own), same)
