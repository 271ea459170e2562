"""Decodes exact frames from a dataset's videos."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from typing import Any

import av
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from recorder.errors import DatasetError
from recorder.media.parameter_sets import restore_parameter_sets
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import PIX_FMT

TOLERANCE_S = 1e-4  # the most that LeRobot allows between a row's timestamp and its frame
DECODE_AHEAD = 8  # frames; up to this distance, decoding forward is faster than seeking
_FURTHEST_BACK = 128  # frames; how far before the wanted frame a seek may look for its keyframe
_READ_AS_BT601 = (2, 5, 6)  # FFmpeg's colour spaces: unspecified, BT.470BG and SMPTE 170M
_FULL_RANGE = 2
_ADVICE = "`recorder check` tells what to do."


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns FFmpeg's errors into a DatasetError that names the file."""
    try:
        yield
    except (av.FFmpegError, OSError, IndexError) as error:
        why = getattr(error, "strerror", None) or "it has no video stream"
        raise DatasetError(f"{path} is missing or damaged ({why}). {_ADVICE}") from None


def open_video(path: Path, **options: str) -> av.container.InputContainer:
    """Always opens the file as an mp4. If FFmpeg guessed the format, it could follow a playlist to other files."""
    with reading(path):
        container = av.open(str(path), format="mp4", options=options)
        if (context := container.streams.video[0].codec_context) is None:
            raise DatasetError(f"{path} has a video codec that FFmpeg cannot decode. {_ADVICE}")
        context.thread_count = 1
    return container


def has_usual_colours(frame: av.VideoFrame) -> bool:
    """Whether it is BT.601 with a limited range, as our videos are."""
    return frame.colorspace in _READ_AS_BT601 and frame.color_range != _FULL_RANGE


def rgb_options(frame: av.VideoFrame) -> dict[str, Any]:
    """Options of `reformat` for a conversion to RGB. av 15 heeds a frame's tags only if the target's differ."""
    if has_usual_colours(frame):
        return {}
    source = "JPEG" if frame.color_range == _FULL_RANGE else "MPEG"
    return {"src_color_range": source, "dst_color_range": "JPEG", "dst_colorspace": "FCC"}  # RGB ignores the last two


class VideoFile:
    """Reads frames by time. Reading them in order needs no seek. For one thread at a time."""

    def __init__(self, path: Path, fps: float, probe: bool = True) -> None:
        """Without `probe`, opening is faster, but decoding needs `use_decoder_of`."""
        self.path, self.fps = path, fps
        self._container = open_video(path) if probe else open_video(path, codec_whitelist="none")
        self.stream = self._container.streams.video[0]
        self.tick_s = float(self.stream.time_base or 0)
        codec = self.stream.codec_context
        self.encoding = codec.name, codec.extradata, codec.width, codec.height, codec.colorspace, codec.color_range
        self._decoder, self.converter = codec, VideoReformatter()  # kept, because a new converter is slow to start
        self._borrower: VideoFile | None = None  # the other file whose frames this file's decoder holds
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._last: av.VideoFrame | None = None
        self._is_at_start = True
        self._needed_from = -inf  # ticks; earlier frames are decoded only for the frames that build on them
        self._began_at: int | None = None  # ticks of the keyframe that the last seek found

    def use_decoder_of(self, owner: VideoFile) -> None:
        """`owner` must be probed, have the same `encoding`, and not be read itself."""
        if owner._borrower is not self:
            if owner._borrower:
                owner._borrower._forget_position()
            self._forget_position()
            self._decoder, self.converter, owner._borrower = owner._decoder, owner.converter, self

    def ticks_at(self, seconds: float) -> float:
        """Converts a time since the first frame to the stream's time base."""
        return (self.stream.start_time or 0) + seconds / self.tick_s

    def packets(self, ticks: float = 0) -> Iterator[av.Packet[Any]]:
        """Yields packets in decoding order, starting with the last keyframe at or before `ticks`."""
        self._forget_position()
        was_at_start, self._is_at_start = self._is_at_start, False
        if ticks or not was_at_start:
            self._container.seek(max(0, round(ticks)), stream=self.stream)
        return self._container.demux(self.stream)

    def numbered_packets(self, start_s: float) -> Iterator[tuple[int, av.Packet[Any]]]:
        """Yields packets in decoding order, from the first that is not shown before `start_s`, which is frame 0."""
        start, period, has_begun = self.ticks_at(start_s), 1 / self.fps / self.tick_s, False
        with reading(self.path):
            for packet in self.packets(start + period / 2):
                if (pts := packet.pts) is None:
                    return
                number = round((pts - start) / period)
                if has_begun := has_begun or number >= 0:
                    yield number, packet

    def frame_at(self, seconds: float) -> av.VideoFrame:
        wanted, half = self.ticks_at(seconds), 0.5 / self.fps / self.tick_s
        frame, self._last = self._last, None  # after an error, the next call seeks
        self._needed_from = wanted - half
        with reading(self.path):
            if frame is None or not -half < wanted - (frame.pts or 0) < 2 * half * DECODE_AHEAD:
                frame, back = self._seek(wanted), 2 * half * DECODE_AHEAD
                # With B-frames, a seek can land on a keyframe that is shown after the wanted frame.
                # With intra refresh, the video can end before that keyframe has led to a whole picture.
                while (not frame or (frame.pts or 0) > wanted + half) and back < 2 * half * _FURTHEST_BACK:
                    frame, back = self._seek(wanted - back), 2 * back
                # FFmpeg may take a picture for whole after one refresh, although half of it is still grey.
                if frame and frame.pict_type == PictureType.P and self._began_at:
                    frame = self._seek(self._began_at - half)
            while frame and (frame.pts or 0) < wanted - half:
                frame = next(self._frames, None)
        self._last = frame
        if frame is None or abs((frame.pts or 0) - wanted) > half:
            raise self._no_frame(seconds)
        return frame

    def keyframe_before(self, seconds: float) -> av.VideoFrame:
        """Decodes a single frame, however far apart the keyframes are."""
        self._needed_from = -inf
        with reading(self.path):
            self._last = self._seek(self.ticks_at(seconds + 0.5 / self.fps))
        if self._last is None:
            raise self._no_frame(seconds)
        return self._last

    def pixels(self, frame: av.VideoFrame, is_depth: bool = False) -> Array:
        """Converts a frame to RGB, or to depth codes."""
        stated = {} if is_depth else rgb_options(frame)
        return self.converter.reformat(frame, format=PIX_FMT if is_depth else "rgb24", **stated).to_ndarray()

    def close(self) -> None:
        self._forget_position()
        self._container.close()

    def _seek(self, ticks: float) -> av.VideoFrame | None:
        packets = self.packets(ticks)
        self._decoder.flush_buffers()
        restore_parameter_sets(self._decoder)
        self._began_at = None
        self._frames = (frame for packet in packets for frame in self._decode(packet))
        return next(self._frames, None)

    def _decode(self, packet: av.Packet[Any]) -> list[av.VideoFrame]:
        if self._began_at is None:
            self._began_at = packet.pts
        if self.encoding[0] == "h264":  # in HEVC, a higher temporal layer may build on a frame that FFmpeg would skip
            is_needed = packet.pts is None or packet.pts >= self._needed_from
            self._decoder.skip_frame = "DEFAULT" if is_needed else "NONREF"
        return self._decoder.decode(packet)

    def _forget_position(self) -> None:
        """The next read will seek. This also gives the last frame's buffer back to the decoder."""
        self._last, self._frames = None, iter(())

    def _no_frame(self, seconds: float) -> DatasetError:
        return DatasetError(f"{self.path} has no frame at {seconds:.3f} s. {_ADVICE}")
