"""What decides an annotation's result, in a form that can be sent to another process."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, PositiveInt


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

    def for_any_folder(self) -> Settings:
        """As a process in another working folder must have them."""
        if self.reward_model_path and (model := Path(self.reward_model_path).expanduser()).exists():
            return self.model_copy(update={"reward_model_path": str(model.resolve())})
        return self
