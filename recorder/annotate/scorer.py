"""The interface that every scorer implements."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from pydantic import JsonValue

from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array

SignalDescriptors = dict[str, dict[str, JsonValue]]  # LeRobot's descriptor for each signal name


@dataclass
class EpisodeScores:
    signals: dict[str, Array]  # for each column of the score file, one value per frame
    findings: dict[str, JsonValue] = field(default_factory=dict)  # about the whole episode


class Scorer(Protocol):
    """A scorer must be cheap to construct from a dataset and settings, because each worker builds its own."""

    def describe(self) -> SignalDescriptors: ...

    def fingerprint(self, episode: Episode) -> str:
        """A digest of everything that the episode's scores depend on, apart from the episode's own rows."""

    def score(self, episode: Episode) -> EpisodeScores: ...
