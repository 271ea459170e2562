"""The settings that determine the scores. They can be sent to another process as JSON."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, PositiveInt


class AnnotationSettings(BaseModel):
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

    def with_absolute_paths(self) -> AnnotationSettings:
        """For a worker, which has another working directory."""
        if self.reward_model_path and (model := Path(self.reward_model_path).expanduser()).exists():
            return self.model_copy(update={"reward_model_path": str(model.resolve())})
        return self
