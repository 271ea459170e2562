"""What decides an annotation's result, in a form that can be sent to another process."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, PositiveInt

from recorder.annotate.scorer import Scorer
from recorder.dataset.reader import Dataset


class Settings(BaseModel):
    subtasks: list[str] = []
    reward_model_path: str | None = None
    head_mode: Literal["sparse", "dense", "both"] = "sparse"
    device: str | None = None
    stride: PositiveInt = 1

    @property
    def score_name(self) -> str:
        return "progress" if self.reward_model_path is None else "sarm"

    @property
    def score_file(self) -> Path:
        return Path("scores", f"{self.score_name}.parquet")


def make_scorer(dataset: Dataset, settings: Settings) -> Scorer:
    if settings.reward_model_path is not None:
        scorer: Scorer = import_module("recorder.annotate.sarm").SarmScorer(dataset, settings)
    else:
        scorer = import_module("recorder.annotate.motion_scorer").MotionScorer(dataset, settings)
    return scorer
