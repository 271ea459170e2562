"""What decides an annotation's result, in a form that can be sent to another process."""

from __future__ import annotations

from importlib import import_module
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
        """Of the file in `scores/`."""
        return "progress" if self.reward_model_path is None else "sarm"


def make_scorer(dataset: Dataset, settings: Settings) -> Scorer:
    if settings.reward_model_path is not None:
        scorer: Scorer = import_module("recorder.annotate.sarm").SarmScorer(dataset, settings)
    else:
        scorer = import_module("recorder.annotate.motion_scorer").MotionScorer(dataset, settings)
    return scorer
