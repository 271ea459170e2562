"""Which episodes an edit need not write again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from recorder.dataset.compose.parts import EpisodeCopy
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.info import Info


def count_untouched(old: Dataset, parts: Sequence[EpisodeCopy], info: Info, tasks: list[str]) -> int:
    """How many of the first parts are in `old` already, just as they would be written."""
    form = {"features", "data_path", "video_path", "chunks_size"}
    if old.info.model_dump(include=form) != info.model_dump(include=form):
        return 0
    if old.tasks != dict(enumerate(dict.fromkeys(tasks))):
        return 0
    users = Counter(path for episode in old for path in episode.entry.files)
    for number, (part, episode) in enumerate(zip(parts, old, strict=False)):
        is_own = old.layout.has_own_files(episode.entry) and all(users[path] == 1 for path in episode.entry.files)
        if not (is_own and part.episode is episode and episode.index == number and part.is_unchanged):
            return number
    return min(len(parts), len(old))
