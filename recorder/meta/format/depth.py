"""Depth as LeRobot 0.7.1 stores it: 12-bit codes, and the numbers in `info.json` that turn them back into distances."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, model_validator

Codes = NDArray[np.uint16]
TOP_CODE = 4095
PIX_FMT = "gray12le"
METRES = {"mm": 0.001, "m": 1.0}
_LEROBOT_MIN_M = 0.01
_ROUNDING = 1e-6  # so that a depth exactly at a limit is inside the range, in any unit
_PARAMETERS = ("depth_min", "depth_max", "shift", "use_log")


class DepthScale(BaseModel):
    """Distances are in metres. The defaults are those that LeRobot assumes where `info.json` has none."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    depth_min: float = _LEROBOT_MIN_M
    depth_max: float = 10.0
    shift: float = 3.5
    use_log: bool = True
    unit: Literal["mm", "m"] = "mm"  # of the statistics

    @model_validator(mode="after")
    def _check_range(self) -> DepthScale:
        if self.depth_min >= self.depth_max:
            raise ValueError(f"a depth range of {self.depth_min:g} to {self.depth_max:g} m is empty. Correct it.")
        if self.use_log and self.depth_min + self.shift <= 0:
            raise ValueError("video.depth_min + video.shift must be above 0. Correct them.")
        return self

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> DepthScale:
        found = {name: info.get(f"video.{name}") for name in _PARAMETERS} | {"unit": info.get("depth_unit")}
        return cls.model_validate({name: value for name, value in found.items() if value is not None})

    def info(self) -> dict[str, Any]:
        parameters = {f"video.{name}": getattr(self, name) for name in _PARAMETERS}
        return parameters | {"is_depth_map": True, "depth_unit": self.unit}

    def codes(self, depths: NDArray[Any], unit_m: float) -> Codes:
        """Depths outside the range are clipped to it. NaN becomes `depth_min`."""
        if depths.dtype == np.uint16:
            return np.asarray(_table(self, unit_m).take(depths), np.uint16)
        low, high = self._warped(np.array([self.depth_min, self.depth_max]))
        metres = depths.astype(np.float64) * unit_m
        metres = np.fmax(metres, self.depth_min)
        metres = np.fmin(metres, self.depth_max)
        return np.asarray(np.rint((self._warped(metres) - low) * (TOP_CODE / (high - low))), np.uint16)

    def count_clipped(self, depths: NDArray[Any], unit_m: float) -> int:
        """How many of these depths `codes` would change by clipping."""
        low, high = self.depth_min / unit_m * (1 - _ROUNDING), self.depth_max / unit_m * (1 + _ROUNDING)
        too_near = ~(depths >= low) if self._hides_missing else (depths < low) & (depths != 0)
        return int(np.count_nonzero(too_near | (depths > high)))

    def count_at_limits(self, codes: NDArray[Any]) -> int:
        """How many of these codes may come from clipping."""
        return int(np.count_nonzero((codes == TOP_CODE) | ((codes == 0) & self._hides_missing)))

    @property
    def span(self) -> str:
        return f"{self.depth_min:g} to {self.depth_max:g} m"

    @property
    def _hides_missing(self) -> bool:
        """Whether a pixel with no reading comes back as a distance that a camera could have measured."""
        return self.depth_min > _LEROBOT_MIN_M

    def levels(self) -> NDArray[np.float64]:
        """The distance that each code stands for, in `unit`."""
        low, high = self._warped(np.array([self.depth_min, self.depth_max]))
        even = np.linspace(low, high, TOP_CODE + 1)
        metres = np.exp(even) - self.shift if self.use_log else even
        return np.asarray(metres.clip(self.depth_min, self.depth_max).round(9) / METRES[self.unit])

    def _warped(self, metres: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.log(metres + self.shift) if self.use_log else metres


# The range starts at 0, so that a pixel with no reading comes back as 0 and not as a surface 10 mm away.
DEFAULT_SCALE = DepthScale(depth_min=0)


@lru_cache(64)
def _table(scale: DepthScale, unit_m: float) -> Codes:
    return scale.codes(np.arange(2**16), unit_m)
