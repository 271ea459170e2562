"""Chooses among the sizes, rates and formats that a camera offers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from math import isclose, log, prod
from typing import NamedTuple

from recorder.errors import RecorderError

USUAL_SIZE, USUAL_FPS = (640, 480), 30
_SAME_RATE = 0.02  # so that 30 also means 29.97


class VideoMode(NamedTuple):
    format: str
    size: tuple[int, int]
    fps: float  # 0 if the driver does not say

    def __str__(self) -> str:
        return "{}x{} {}".format(*self.size, self.format) + (f" at {self.fps:.4g} fps" if self.fps else "")


def choose_mode(
    modes: Sequence[VideoMode], size: tuple[int, int] | None = None, fps: float | None = None, only: str | None = None
) -> VideoMode:
    """What is given must be offered. For the rest, the rate matters most, then the size, then the order of `modes`."""
    fitting = [
        mode
        for mode in modes
        if size in (None, mode.size)
        and only in (None, mode.format)
        and (not fps or not mode.fps or isclose(mode.fps, fps, rel_tol=_SAME_RATE))
    ]
    if not fitting:
        words = ["{}x{}".format(*size) if size else None, only, f"at {fps:g} fps" if fps else None]
        wanted = " ".join(filter(None, words))
        raise RecorderError(f"it has no mode {wanted}. It has {describe_modes(modes)}")

    def distance(mode: VideoMode) -> tuple[float, ...]:
        rate = round(mode.fps or USUAL_FPS)
        return max(0, USUAL_FPS - rate), abs(log(prod(mode.size) / prod(USUAL_SIZE))), rate

    return min(fitting, key=distance)


def describe_modes(modes: Sequence[VideoMode]) -> str:
    """Such as `mjpeg 640x480, 1280x720 at 30/60 fps; yuyv 640x480 at 30 fps`."""
    rates: dict[tuple[str, tuple[int, int]], set[float]] = defaultdict(set)
    for mode in modes:
        rates[mode.format, mode.size].add(mode.fps)
    sizes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (name, size), found in rates.items():
        listed = "/".join(f"{rate:.4g}" for rate in sorted(found) if rate)
        sizes[name, listed and f" at {listed} fps"].append("{}x{}".format(*size))
    return "; ".join(f"{name} {', '.join(each)}{at}" for (name, at), each in sizes.items())
