"""Where an episode that was cut lies in its take."""

from __future__ import annotations

from pydantic import AwareDatetime, BaseModel, ConfigDict

SpanMs = tuple[int, int]


class Excerpt(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    take: str  # the id of the whole take
    rows: str = ""  # the whole take's `Content.rows`, if its id is a derived one, which other takes may share
    start_s: float = 0.0  # of the episode's first row, in the take
    pieces: tuple[SpanMs, ...] = ()  # all that the take was split into. Empty if only its ends were cut off
    split_at: AwareDatetime | None = None

    def piece_id(self, span: SpanMs) -> str:
        return f"{self.take}-{span[0]}-{span[1]}"
