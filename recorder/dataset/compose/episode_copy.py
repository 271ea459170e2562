"""An episode to copy into a dataset, with the changes to make on the way."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from recorder.dataset.read.dataset import Episode
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.records import Record


@dataclass
class EpisodeCopy:
    episode: Episode
    record: Record  # a copy, which may be changed
    rows: range  # the rows to keep
    extra: dict[str, Any]  # other tools' keys in the list of episodes
    raw_from: Episode  # holds the raw file. In a merge, it may be another copy of the same take
    task: str | None = None  # replaces the episode's task
    columns: dict[str, Array] = field(default_factory=dict)  # new values for the kept rows, by source key
    shifts: dict[str, int] = field(default_factory=dict)  # by source key: how many rows later its values are taken

    @classmethod
    def of(cls, episode: Episode, **record: object) -> EpisodeCopy:
        changed, extra = episode.record.model_copy(update=record), dict(episode.entry.extra)
        return cls(episode, changed, range(len(episode)), extra, raw_from=episode)

    def first_row_of(self, key: str) -> int:
        """The source's row that gives the first value or image of this feature."""
        return self.rows.start + self.shifts.get(key, 0)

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
