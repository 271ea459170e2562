"""What every way of annotating has in common: one function from an episode to its result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from pydantic import JsonValue

from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array

Signals = dict[str, dict[str, JsonValue]]  # LeRobot's descriptor of each


@dataclass
class Result:
    signals: dict[str, Array]  # a value for every frame, by column of the score file
    facts: dict[str, JsonValue] = field(default_factory=dict)  # about the episode as a whole


class Scorer(Protocol):
    """Cheap to make from a dataset and plain settings, so that any process can make its own."""

    def describe(self) -> Signals: ...

    def stamp(self, episode: Episode) -> str:
        """A digest of all that the episode's result depends on, other than the episode's own files."""

    def score(self, episode: Episode) -> Result: ...
