"""Stores a camera's own H.264 or HEVC packets in an mp4.

A row that does not take the camera's next frame breaks the chain of references, so from there to the camera's next
keyframe the frames are encoded again. Every keyframe carries its parameter sets, so the two encoders' runs can follow
each other, and a reader can seek into either.
"""

from __future__ import annotations

import io
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.video.frame import PictureType
from numpy.typing import NDArray

from recorder.media.bitstream.hevc import as_new_sequence
from recorder.media.coded_frames import FULL_RANGE, CodedFrame
from recorder.media.encode import BT601, LIMITED_RANGE, VideoSpec

_LIKE_OURS = (2, 5, BT601)  # FFmpeg's numbers for the colour spaces that readers take as BT.601


def encoder_input(image: CodedFrame, spec: VideoSpec) -> av.VideoFrame | NDArray[Any]:
    """For a VideoWriter. It is RGB only if the colours must be converted."""
    frame = image.decoded()
    is_like_ours = frame.colorspace in _LIKE_OURS and frame.color_range != FULL_RANGE and not image.swapped
    return _unbound(frame, spec) if is_like_ours and frame.format.name == spec.pix_fmt else image.rgb()


def _unbound(frame: av.VideoFrame, spec: VideoSpec) -> av.VideoFrame:
    """Otherwise the encoder would repeat the frame's type."""
    frame.pict_type, frame.time_base = PictureType.NONE, 1 / Fraction(spec.fps)
    return frame


class PassthroughWriter:
    def __init__(self, path: Path, spec: VideoSpec, first: CodedFrame) -> None:
        self._spec, self._codec, self._tick = spec, first.codec, 1 / Fraction(spec.fps)
        with av.open(io.BytesIO(first.pictures[0].data), "r", format=first.codec) as keyframe:
            self._container = av.open(str(path), "w", format="mp4")
            self._stream = self._container.add_stream_from_template(keyframe.streams.video[0], opaque=True)
        self._stream.time_base = self._tick
        self._encoder: av.VideoCodecContext | None = None
        self._copied: CodedFrame | None = None  # the last row's frame, if its packet was stored
        self._encoded: av.VideoFrame | None = None  # the latest frame that was not
        self.frames = self.copied = 0

    def can_copy(self, image: CodedFrame) -> bool:
        header = image.picture.header
        can_start = header.is_idr or (header.is_keyframe and self._codec == "hevc")
        return image.may_copy and (can_start or self._is_next(image))

    def write(self, image: CodedFrame | av.VideoFrame | NDArray[Any]) -> None:
        if isinstance(image, CodedFrame) and self.can_copy(image):
            data, is_splice = image.picture.data, self._codec == "hevc" and not self._is_next(image)
            self._end_encoding()
            self._mux(as_new_sequence(data) if is_splice else data, self.frames, image.picture.header.is_keyframe)
            self._copied, self.frames, self.copied = image, self.frames + 1, self.copied + 1
        elif isinstance(image, CodedFrame):
            self._encode(image.decoded())
        else:
            self._encode(self._converted(image))

    def repeat(self) -> None:
        frame = self._encoded
        if self._copied:
            with suppress(ValueError):
                frame = self._copied.decoded()
        self._encode(frame or self._converted(self._spec.blank()))

    def close(self) -> None:
        with self._container:
            self._end_encoding()

    def _is_next(self, image: CodedFrame) -> bool:
        return self._copied is not None and image.picture.number == self._copied.picture.number + 1

    def _converted(self, pixels: av.VideoFrame | NDArray[Any]) -> av.VideoFrame:
        frame = pixels if isinstance(pixels, av.VideoFrame) else self._spec.frame(pixels)
        frame.colorspace, frame.color_range = BT601, LIMITED_RANGE
        return frame

    def _encode(self, frame: av.VideoFrame) -> None:
        """The samples keep the camera's colour space and range."""
        if self._encoded and _colours(self._encoded) != _colours(frame):
            self._end_encoding()
        if self._encoder is None:
            encoder = self._encoder = cast("av.VideoCodecContext", av.CodecContext.create(self._spec.encoder, "w"))
            encoder.width, encoder.height = self._spec.size
            encoder.pix_fmt = "yuvj420p" if frame.format.name == "yuvj420p" else "yuv420p"
            encoder.colorspace, encoder.color_range = _colours(frame)
            encoder.time_base, encoder.framerate = self._tick, 1 / self._tick
            encoder.thread_count, encoder.options = 1, dict(self._spec.options)
        self._copied, self._encoded, frame.pts = None, _unbound(frame, self._spec), self.frames
        self.frames += 1
        self._mux_encoded(self._encoder.encode(frame))

    def _end_encoding(self) -> None:
        if encoder := self._encoder:
            self._encoder = None
            self._mux_encoded(encoder.encode(None))

    def _mux_encoded(self, packets: list[av.Packet[Any]]) -> None:
        for packet in packets:
            self._mux(bytes(packet), packet.pts or 0, packet.is_keyframe)

    def _mux(self, data: bytes, row: int, is_keyframe: bool) -> None:
        packet = av.Packet(data)
        packet.stream, packet.time_base, packet.is_keyframe = self._stream, self._tick, is_keyframe
        packet.pts, packet.dts, packet.duration = row, row, 1
        self._container.mux_one(packet)


def _colours(frame: av.VideoFrame) -> tuple[int, int]:
    return frame.colorspace, frame.color_range
