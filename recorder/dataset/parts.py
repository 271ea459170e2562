"""An episode on its way into a dataset, with what is to change about it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from recorder.dataset.reader import Episode
from recorder.meta.arrays import Array
from recorder.meta.ledger import Record


@dataclass
class Part:
    episode: Episode
    record: Record  # a copy, which may be changed
    rows: range  # those to keep
    extra: dict[str, Any]  # other tools' entries in the list of episodes
    task: str | None = None  # replaces its task
    columns: dict[str, Array] = field(default_factory=dict)  # more of them, or new values; one for each kept row

    @classmethod
    def of(cls, episode: Episode, **record: object) -> Part:
        return cls(episode, episode.record.model_copy(update=record), range(len(episode)), dict(episode.entry.extra))

    @property
    def is_whole(self) -> bool:
        return len(self.rows) == len(self.episode)
