"""The interface of a scorer: its settings, its methods and its result."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pydantic import BaseModel, Field, JsonValue, PositiveInt

from recorder.dataset.read.dataset import Episode
from recorder.meta.format.arrays import Array

SignalDescriptors = dict[str, dict[str, JsonValue]]  # LeRobot's descriptor for each signal name


class AnnotationSettings(BaseModel):
    """Everything that determines the scores. It can be sent to another process as JSON."""

    subtasks: list[str] = []
    reward_model_path: str | None = None
    head_mode: Literal["sparse", "dense", "both"] = "sparse"
    device: str | None = None
    stride: PositiveInt = 1
    is_update: bool = Field(default=False, exclude=True)  # repeats the last run, after the dataset has changed

    @property
    def score_name(self) -> str:
        return "progress" if self.reward_model_path is None else "sarm"

    @property
    def score_file(self) -> Path:
        return Path("scores", f"{self.score_name}.parquet")

    def with_absolute_paths(self) -> AnnotationSettings:
        """For a worker, which has another working directory."""
        if self.reward_model_path and (model := Path(self.reward_model_path).expanduser()).exists():
            return self.model_copy(update={"reward_model_path": str(model.resolve())})
        return self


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
