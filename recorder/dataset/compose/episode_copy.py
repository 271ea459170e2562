"""An episode to copy into a dataset, with the changes to make on the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.stats import Stats, valid_rgb_stats
from recorder.meta.ledger.records import Record


@dataclass
class EpisodeCopy:
    episode: Episode
    record: Record  # a copy, which may be changed
    rows: range  # the rows to keep
    extra: dict[str, Any]  # other tools' keys in the list of episodes
    task: str | None = None  # replaces the episode's task
    columns: dict[str, Array] = field(default_factory=dict)  # new values for the kept rows, by source key
    stored_stats: dict[str, Stats] = field(default_factory=dict)  # another tool's image statistics, by camera

    @classmethod
    def of(cls, episode: Episode, **record: object) -> EpisodeCopy:
        return cls(episode, episode.record.model_copy(update=record), range(len(episode)), dict(episode.entry.extra))

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == len(self.episode)

    @property
    def is_unchanged(self) -> bool:
        """Whether its rows, its entry in the list and its share in the statistics all stay the same."""
        same = self.extra == self.episode.entry.extra and (self.record.reason is None) == (self.episode.reason is None)
        return same and self.is_whole and self.task is None and not self.columns

    def error(self, what: str) -> DatasetError:
        path = self.episode.dataset.root / self.episode.entry.data
        return DatasetError(f"Episode {self.episode.index}, in {path}, {what}. `recorder check` tells what to do.")


def carry_image_stats(copies: Sequence[EpisodeCopy]) -> None:
    """Keeps the image statistics that another tool stored for these episodes, so that they need no decoding."""
    by_dataset: dict[Dataset, list[EpisodeCopy]] = {}
    for copy in copies:
        by_dataset.setdefault(copy.episode.dataset, []).append(copy)
    for dataset, its in by_dataset.items():
        colour = [key for key in dataset.cameras if not dataset.features[key].is_depth]
        lacking = [(copy, key) for copy in its for key in colour if key not in copy.record.pixels]
        stored = dataset.layout.episode_stats(colour) if lacking else {}
        for copy, key in lacking:
            if stats := valid_rgb_stats(stored.get(copy.episode.index, {}).get(key)):
                copy.stored_stats[key] = stats
