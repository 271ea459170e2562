"""Exact frames out of a dataset's videos."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array

TOLERANCE_S = 1e-4  # LeRobot's, between a row and its frame
_DECODE_ON = 8  # frames; to one this close ahead, decoding on is quicker than seeking
_FURTHEST_BACK = 128  # frames


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError, IndexError) as error:
        why = getattr(error, "strerror", None) or "it has no video stream"
        raise DatasetError(f"{path} is missing or damaged ({why}). `recorder check` tells what to do.") from None


def open_video(path: Path, **options: str) -> av.container.InputContainer:
    """As an mp4 whatever it holds: left to guess, FFmpeg would follow a playlist to other files."""
    with reading(path):
        container = av.open(str(path), format="mp4", options=options)
        container.streams.video[0].codec_context.thread_count = 1
    return container


class VideoFile:
    """Frames by their time. Asking for them in order costs no seeks. For one thread at a time."""

    def __init__(self, path: Path, fps: float, **options: str) -> None:
        self.path = path
        self._fps = fps
        self._container = open_video(path, **options)
        self._stream = self._container.streams.video[0]
        self._tick_s = float(self._stream.time_base or 0)
        self._first = self._stream.start_time or 0
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._last: av.VideoFrame | None = None
        self._converter = VideoReformatter()

    def frame_at(self, seconds: float) -> av.VideoFrame:
        wanted, half = self._first + seconds / self._tick_s, 0.5 / self._fps / self._tick_s
        frame, self._last = self._last, None  # after an error, the next call seeks
        with reading(self.path):
            if frame is None or not -half < wanted - (frame.pts or 0) < 2 * half * _DECODE_ON:
                frame, back = self._seek(wanted), 2 * half * _DECODE_ON
                # With B-frames, a seek can land on a keyframe that is shown after the wanted frame.
                while frame and (frame.pts or 0) > wanted + half and back < 2 * half * _FURTHEST_BACK:
                    frame, back = self._seek(wanted - back), 2 * back
            while frame and (frame.pts or 0) < wanted - half:
                frame = next(self._frames, None)
        self._last = frame
        if self._last is None or abs((self._last.pts or 0) - wanted) > half:
            raise DatasetError(f"{self.path} has no frame at {seconds:.3f} s. `recorder check` tells what to do.")
        return self._last

    def rgb_at(self, seconds: float) -> Array:
        return self._converter.reformat(self.frame_at(seconds), format="rgb24").to_ndarray()

    def close(self) -> None:
        self._container.close()

    def _seek(self, ticks: float) -> av.VideoFrame | None:
        self._container.seek(max(0, round(ticks)), stream=self._stream)
        self._frames = self._container.decode(self._stream)
        return next(self._frames, None)
