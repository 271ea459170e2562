"""A camera's intrinsics, as a profile gives them."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from recorder.meta.user_input import UserInput


class CalibrationSetting(UserInput):
    """Where the intrinsics are sent, or else the numbers themselves. Both describe the image as it is sent."""

    source: str | None = None  # the camera's own by default
    field: str | None = None  # the whole message by default
    fx: PositiveFloat | None = None
    fy: PositiveFloat | None = None
    cx: float | None = None
    cy: float | None = None
    model: str | None = None
    distortion: Annotated[list[float], Field(max_length=14)] = []
    size: tuple[PositiveInt, PositiveInt] | None = None

    @model_validator(mode="after")
    def _check_form(self) -> CalibrationSetting:
        missing = [name for name in ("fx", "fy", "cx", "cy") if getattr(self, name) is None]
        if self.is_sent and (len(missing) < 4 or self.distortion or self.model or self.size):
            raise ValueError("it has both numbers and a `source` or `field`. Keep one of the two.")
        if missing and not self.is_sent:
            raise ValueError(f"it lacks {', '.join(missing)}. Add that, or name the `source` or `field` that has it.")
        return self

    @property
    def is_sent(self) -> bool:
        return bool(self.source or self.field)
