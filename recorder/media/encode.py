"""Encodes colour or depth into an mp4 that trainers can seek in: constant rate, no B-frames, frequent keyframes."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import av
import cv2
import numpy as np
from av.codec.codec import UnknownCodecError
from numpy.typing import NDArray

from recorder.errors import InputError, suggest
from recorder.media.priority import keeping_priority
from recorder.meta.format.depth import PIX_FMT, DepthScale
from recorder.meta.format.schema import Encoder

Pixels = NDArray[np.uint8]

_USUAL_ENCODER = {"h264": "libx264", "hevc": "libx265", "h265": "libx265", "av1": "libsvtav1"}
CODECS = tuple(_USUAL_ENCODER)
_SEEKABLE = {"g": "6", "bf": "0"}
_TUNING = {
    # A fixed quantiser skips x264's rate analysis, a fifth of its work. It stays small on noisy cameras
    # because the bits go to keyframes and colour, and the frames in between are too coarse to follow the noise.
    "libx264": {
        "preset": "ultrafast",
        "tune": "psnr,zerolatency",
        "qp": "24",
        "i_qfactor": "0.5",
        "chromaoffset": "-5",
        "deblock": "0:0",
    },
    # LeRobot's merge keeps only the first file's header, and a camera's own video in the dataset has another.
    "libx265": {
        "preset": "ultrafast",
        "tune": "zerolatency",
        "crf": "22",
        "x265-params": "log-level=none:open-gop=0:repeat-headers=1",
    },
    "libsvtav1": {"preset": "12", "crf": "30", "g": "2"},
}
DEPTH_ENCODER = Encoder(codec="hevc")
# One block size and almost no motion search: half the CPU of x265's ultrafast preset, and files a sixth larger.
_LOSSLESS = (
    "lossless=1:ctu={0}:min-cu-size={0}:rd=1:me=dia:subme=0:merange=4:max-merge=1:no-deblock=1"
    ":open-gop=0:pools=none:frame-threads=1:info=0:log-level=none"
)
_RATE_OPTIONS = {"qp", "crf", "cq", "b", "q", "global_quality"}
_BITS_PER_PIXEL = 0.4  # for other encoders, whose own default is far too low
_HELD_PIXELS = 5_000_000  # half a second at 640x480
BT601, LIMITED_RANGE = 6, 1  # FFmpeg's numbers for what OpenCV's conversion produces


class Packet(NamedTuple):
    """One encoded frame, with the facts that a decoder needs."""

    row: int
    data: bytes
    is_keyframe: bool
    codec: str
    extradata: bytes  # only in a video's first packet


OnPacket = Callable[[Packet], None]


@dataclass(frozen=True)
class VideoSpec:
    size: tuple[int, int]
    fps: float
    encoder: str
    options: tuple[tuple[str, str], ...] = ()
    pix_fmt: str = "yuv420p"
    depth: DepthScale | None = None  # if set, the frames hold this scale's depth codes

    @classmethod
    def of_depth(cls, size: tuple[int, int], fps: float, depth: DepthScale) -> VideoSpec:
        lossless = _LOSSLESS.format(32 if min(size) >= 32 else 16)  # a frame must hold at least one block
        options = _SEEKABLE | {"preset": "ultrafast", "tune": "zerolatency", "x265-params": lossless}
        return cls(size, fps, _find(DEPTH_ENCODER).name, tuple(options.items()), PIX_FMT, depth)

    @classmethod
    def of(cls, size: tuple[int, int], fps: float, encoder: Encoder, pix_fmt: str = "yuv420p") -> VideoSpec:
        codec = _find(encoder)
        options = _SEEKABLE | _TUNING.get(codec.name, {"b": str(round(_BITS_PER_PIXEL * size[0] * size[1] * fps))})
        if _RATE_OPTIONS & encoder.options.keys():
            options = {name: value for name, value in options.items() if name not in _RATE_OPTIONS}
        formats = [supported.name for supported in codec.video_formats or ()]
        if pix_fmt not in formats and "nv12" in formats:  # the same samples, in the order that hardware encoders want
            pix_fmt = "nv12"
        return cls(size, fps, codec.name, tuple((options | encoder.options).items()), pix_fmt)

    def blank(self) -> NDArray[Any]:
        width, height = self.size
        return np.zeros((height, width), np.uint16) if self.depth else np.zeros((height, width, 3), np.uint8)

    def frame(self, pixels: NDArray[Any]) -> av.VideoFrame:
        """Converts pixels to the encoder's input. The frame shares no memory with `pixels`."""
        width, height = self.size
        if pixels.shape[:2] != (height, width):
            margins = ((0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0))
            pixels = np.pad(pixels, margins[: pixels.ndim], "edge")
        if pixels.ndim == 2:
            return av.VideoFrame.from_ndarray(pixels, format=PIX_FMT)
        if width % 2 or height % 2:  # only in a dataset that another tool began
            return av.VideoFrame.from_ndarray(pixels, format="rgb24")
        planes = cast("Pixels", cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420))
        # from_numpy_buffer saves a copy, but av 15 rounds its height down to a multiple of 4, which garbles the frame.
        to_frame = av.VideoFrame.from_ndarray if height % 4 else av.VideoFrame.from_numpy_buffer
        return to_frame(planes, format="yuv420p")


def _find(encoder: Encoder) -> av.Codec:
    name = encoder.codec.strip().lower()
    try:
        codec = av.Codec(_USUAL_ENCODER.get(name, name), "w")
        if codec.type == "video":
            return codec
    except UnknownCodecError:
        pass
    known = [
        *_USUAL_ENCODER,
        *sorted(n for n in av.codecs_available if n.startswith(("h264_", "hevc_", "av1_", "libx26"))),
    ]
    raise InputError(f"FFmpeg has no video encoder {encoder.codec!r} here. {suggest(name, known)}")


def codec_name(encoder: Encoder) -> str:
    """Returns the codec name that `info.json` stores for this encoder."""
    return _find(encoder).canonical_name


def encode_frame(stream: av.VideoStream, frame: av.VideoFrame | None) -> list[av.Packet[av.VideoStream]]:
    """The first frame opens the encoder, and None flushes it."""
    if stream.codec_context.is_open:
        return stream.encode(frame)
    with keeping_priority():
        return stream.encode(frame)


class VideoWriter:
    def __init__(
        self,
        file: Path | IO[bytes],
        spec: VideoSpec,
        on_packet: OnPacket | None = None,
        threads: int = 1,
        holds: bool = False,
    ) -> None:
        """If it `holds`, a run of frames waits for `encode_held`. Encoding them together saves CPU cache misses."""
        self._most_held_pixels = _HELD_PIXELS if holds else 0
        os.environ.setdefault("SVT_LOG", "1")  # errors only
        cv2.setNumThreads(0)  # OpenCV's thread pool spins while idle, and costs more than it saves on one image
        self._spec, self._on_packet = spec, on_packet
        self._container = av.open(str(file) if isinstance(file, Path) else file, "w", format="mp4")
        stream = self._container.add_stream(
            spec.encoder, Fraction(spec.fps).limit_denominator(1001), dict(spec.options)
        )
        self._stream = cast("av.VideoStream", stream)
        context = self._stream.codec_context
        context.width, context.height = spec.size
        context.pix_fmt = spec.pix_fmt
        if not spec.depth:
            context.colorspace, context.color_range = BT601, LIMITED_RANGE
        context.thread_count = threads  # usually 1, because cameras are encoded side by side
        self._last: av.VideoFrame | None = None
        self._held: list[av.VideoFrame] = []
        self.frames = 0

    def unused_options(self) -> list[str]:
        with warnings.catch_warnings(), keeping_priority():
            warnings.simplefilter("ignore")  # av 19 also warns of unused options, before our error
            self._stream.codec_context.open(strict=False)
        return list(self._stream.codec_context.options)

    def write(self, pixels: NDArray[Any] | av.VideoFrame) -> None:
        """Takes RGB, depth codes, or a frame that is already converted."""
        self._last = pixels if isinstance(pixels, av.VideoFrame) else self._spec.frame(pixels)
        self.repeat()

    def repeat(self) -> None:
        assert self._last is not None
        self._held.append(self._last)
        self.frames += 1
        if len(self._held) * self._spec.size[0] * self._spec.size[1] >= self._most_held_pixels:
            self.encode_held()

    def encode_held(self) -> None:
        held, self._held = self._held, []
        packets: list[av.Packet[av.VideoStream]] = []
        for number, frame in enumerate(held, self.frames - len(held)):
            frame.pts = number
            packets += encode_frame(self._stream, frame)
        self._mux(packets)

    def close(self) -> None:
        with self._container:
            self.encode_held()
            self._mux(encode_frame(self._stream, None))

    def _mux(self, packets: list[av.Packet[av.VideoStream]]) -> None:
        context = self._stream.codec_context
        for packet in packets:
            if self._on_packet and packet.pts is not None:
                codec, extradata = context.codec.canonical_name, b"" if packet.pts else context.extradata or b""
                self._on_packet(Packet(packet.pts, bytes(packet), packet.is_keyframe, codec, extradata))
            self._container.mux(packet)


@cache
def try_encoder(spec: VideoSpec) -> str:
    """Encodes a few frames and reads them back, since an encoder is listed even where its hardware is absent.

    Returns the pixel format that a reader will find.
    """
    file, frames = io.BytesIO(), 4
    remedy = "Check its options and hardware, or leave the encoder at its default."
    if spec.depth:
        remedy = "Depth needs sides of 16 pixels or more, and a 12-bit x265, as PyAV's wheels have."
    try:
        writer = VideoWriter(file, spec)
        if unused := writer.unused_options():
            raise InputError(f"The encoder {spec.encoder} has no option {unused[0]!r}. Correct or remove it.")
        for _ in range(frames):
            writer.write(spec.blank() + 128)
        writer.close()
        with av.open(io.BytesIO(file.getvalue()), "r") as video:
            read = [(frame.time, frame.format.name) for frame in video.decode(video=0)]
    except InputError:
        raise
    except (av.FFmpegError, ValueError, IndexError) as error:
        size = "{}x{}".format(*spec.size)
        raise InputError(f"The encoder {spec.encoder} does not work here at {size}: {error}. {remedy}") from None
    if len(read) != frames or any(time is None or abs(time - n / spec.fps) > 1e-5 for n, (time, _) in enumerate(read)):
        raise InputError(f"The encoder {spec.encoder} drops or delays frames, which trainers cannot read. {remedy}")
    return read[0][1]
