"""A camera's intrinsics, as they are kept with an episode. See docs/signals.md."""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from recorder.meta.format.arrays import Array


class Calibration(BaseModel):
    """In pixels, with (0, 0) at the centre of the top left one, as in OpenCV and ROS."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    size: tuple[PositiveInt, PositiveInt]  # of the image that it describes
    model: str | None = None
    distortion: tuple[float, ...] = ()
    fits_video: bool = True  # if False, the numbers are as they were given, before any crop, rotation or resizing
    rotated: int = 0  # degrees clockwise that the camera's x and y axes have turned with the image

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])
