"""Reads a video's frame timestamps without decoding, and copies a video with evenly spaced timestamps."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import av
import numpy as np

from recorder.media.decode import VideoFile, open_video, reading
from recorder.meta.format.arrays import Array


@dataclass
class FrameTimes:
    """A video's timestamps, size and codec. Empty if the file cannot be read."""

    fps: float
    seconds: Array = field(default_factory=lambda: np.empty(0))  # from the first frame, in order
    first_s: float = 0.0
    size: tuple[int, int] = (0, 0)
    codec: str = ""

    def __len__(self) -> int:
        return len(self.seconds)

    @cached_property
    def _period_s(self) -> float:
        return 1 / (rate_of(self.seconds) or self.fps)

    def number_at(self, seconds: float) -> int:
        """Returns the number of the nearest frame. Past the end, it counts as if the video went on."""
        beyond = round((seconds - self.seconds_at(len(self))) / self._period_s)
        return int(np.searchsorted(self.seconds, seconds - self._period_s / 2)) + max(0, beyond)

    def seconds_at(self, number: int) -> float:
        return float(self.seconds[number]) if number < len(self) else float(self.seconds[-1:].sum()) + self._period_s


def rate_of(times: Array) -> float:
    """Returns the rate from the median step, so that gaps do not affect it. 0 if the times do not advance."""
    step = float(np.median(np.diff(times.astype(np.float64)))) if len(times) > 1 else 0.0
    return 1 / step if step > 0 else 0.0


def read_frame_times(video: VideoFile) -> FrameTimes:
    with reading(video.path):
        whole = [packet.pts for packet in video.packets() if not packet.is_corrupt and not packet.is_discard]
    ticks, context = np.sort(np.array([pts for pts in whole if pts is not None], np.int64)), video.stream.codec_context
    first, size = int(ticks[0]) if len(ticks) else 0, (context.width, context.height)
    codec = context.codec.canonical_name
    return FrameTimes(video.fps, (ticks - first) * video.tick_s, first * video.tick_s, size, codec)


def copy_onto_grid(source: Path, target: Path, fps: float) -> None:
    """Gives frame n the timestamp n / fps. The packets are copied, so no image changes."""
    tick = 1 / Fraction(fps).limit_denominator(1001)
    with open_video(source) as video, reading(source):
        shown = [(p.pts, p.is_discard) for p in video.demux(video=0) if p.pts is not None]
    ranks = np.argsort(np.argsort([pts for pts, _ in shown], kind="stable"))
    delay = int((np.arange(len(ranks)) - ranks).max())  # frames by which B-frames delay the display
    first = min(int(rank) for rank, (_, is_hidden) in zip(ranks, shown, strict=True) if not is_hidden)
    with open_video(source) as video, av.open(str(target), "w", format="mp4") as output:
        copy = output.add_stream_from_template(video.streams.video[0], opaque=True)
        copy.time_base = tick
        for number, packet in enumerate(p for p in video.demux(video=0) if p.pts is not None):
            packet.time_base, packet.duration, packet.stream = tick, 1, copy
            packet.pts, packet.dts = int(ranks[number]) - first, number - delay - first
            output.mux_one(packet)
