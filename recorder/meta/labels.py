"""What people say about an episode. It is kept in the ledger, and follows the episode through every edit."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, NonNegativeInt


class Span(BaseModel):
    """Rows of an episode, the end exclusive."""

    start: NonNegativeInt
    end: NonNegativeInt
    name: str = ""


class Labels(BaseModel):
    model_config = ConfigDict(extra="allow")

    success: bool | None = None
    subtasks: list[Span] = []
    interventions: list[Span] = []
    note: str = ""
