"""A camera's intrinsics, as they are kept with an episode. See docs/reference/profile.md."""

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

    def cropped(self, left: int, top: int, width: int, height: int) -> Calibration:
        return self.model_copy(update={"cx": self.cx - left, "cy": self.cy - top, "size": (width, height)})

    def resized(self, size: tuple[int, int]) -> Calibration:
        if size == self.size:
            return self
        across, down = size[0] / self.size[0], size[1] / self.size[1]
        centre = {"cx": (self.cx + 0.5) * across - 0.5, "cy": (self.cy + 0.5) * down - 0.5}
        return self.model_copy(update={"fx": self.fx * across, "fy": self.fy * down, "size": size} | centre)
