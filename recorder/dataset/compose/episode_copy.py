"""An episode to copy into a dataset, with the changes to make on the way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recorder.dataset.read.dataset import Episode
from recorder.errors import DatasetError
from recorder.media.encode import VideoSpec
from recorder.media.resize import Framing
from recorder.meta.format.arrays import Array
from recorder.meta.format.picked_rows import Rows, rows_from
from recorder.meta.ledger.records import Record


class ImageChange(NamedTuple):
    framing: Framing
    spec: VideoSpec | None  # None: stills that stay stills


@dataclass(slots=True)
class EpisodeCopy:
    episode: Episode
    record: Record  # a copy, which may be changed, unless `sharing` made this
    rows: Rows  # the rows to keep. At a lower rate they are not consecutive
    extra: dict[str, Any]  # other tools' keys in the list of episodes
    raw_from: Episode  # holds the raw file. In a merge, it may be another copy of the same take
    task: str | None = None  # replaces the episode's task
    columns: dict[str, Array] = field(default_factory=dict)  # new values for the kept rows, by source key
    shifts: dict[str, int] = field(default_factory=dict)  # by source key: how many rows later its values are taken
    images: dict[str, ImageChange] = field(default_factory=dict)  # the cameras to encode
    deferred: list[Callable[[], dict[str, Array]]] = field(default_factory=list)  # more `columns`, made when written
    ends_take: bool = True  # False for a piece that others follow, and that so lacks the take's outcome

    @classmethod
    def of(cls, episode: Episode, **record: object) -> EpisodeCopy:
        changed, extra = episode.record.model_copy(update=record), dict(episode.entry.extra)
        return cls(episode, changed, range(len(episode)), extra, raw_from=episode)

    @classmethod
    def sharing(cls, episode: Episode) -> EpisodeCopy:
        """Saves the memory of copies. Replace `record` and `extra`, and do not change them."""
        return cls(episode, episode.record, range(len(episode)), episode.entry.extra, raw_from=episode)

    def first_row_of(self, key: str) -> int:
        """The source's row that gives the first value or image of this feature."""
        return self.rows.start + self.shifts.get(key, 0)

    def rows_of(self, key: str) -> Rows:
        return rows_from(self.first_row_of(key), self.rows)

    @property
    def is_whole(self) -> bool:
        return self.rows == range(len(self.episode))

    @property
    def fps(self) -> float:
        """The rate of the kept rows."""
        return self.episode.dataset.fps if self.rows.step == 1 else round(self.episode.dataset.fps / self.rows.step)

    @property
    def is_reframed(self) -> bool:
        """Whether any camera is cropped or resized."""
        return not all(change.framing.changes_nothing for change in self.images.values())

    @property
    def is_unchanged(self) -> bool:
        """Whether its rows, its entry in the list and its share in the statistics all stay the same."""
        same = self.extra == self.episode.entry.extra and (self.record.reason is None) == (self.episode.reason is None)
        return same and self.is_whole and self.task is None and not self.columns

    def error(self, what: str) -> DatasetError:
        path = self.episode.dataset.root / self.episode.entry.data
        return DatasetError(f"Episode {self.episode.index}, in {path}, {what}. `recorder check` tells what to do.")
