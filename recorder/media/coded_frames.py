"""Frames of a camera's own H.264 or HEVC stream. Each is decoded only if its pixels are needed."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from recorder.media.bitstream.units import PictureHeader

if TYPE_CHECKING:
    import av

_BT709, FULL_RANGE = 1, 2  # FFmpeg's numbers


class Picture(NamedTuple):
    number: int  # in decoding order. It skips one wherever the stream was broken
    data: bytes  # a keyframe's includes the parameter sets
    header: PictureHeader


@dataclass(eq=False)
class CodedFrame:
    picture: Picture
    pictures: list[Picture]  # from the keyframe that it needs to the latest that has come
    decoder: FrameDecoder
    reorder: int  # how many frames are held back, to show them in order
    keyframe_interval: int  # the longest lately, in frames
    swapped: bool = False
    may_copy: bool = False  # whether its packet may be stored as it is

    @property
    def codec(self) -> str:
        return self.decoder.codec

    @property
    def nbytes(self) -> int:
        return len(self.picture.data)

    @property
    def is_decoded(self) -> bool:
        return self.decoder.holds(self)

    def measure(self) -> tuple[int, int]:
        return self.picture.header.sequence.size

    def decoded(self) -> av.VideoFrame:
        """Raises ValueError if it is damaged, or if a frame that it builds on is."""
        return self.decoder.decode(self)

    def rgb(self) -> NDArray[np.uint8]:
        return self.decoder.pixels(self, "bgr24" if self.swapped else "rgb24")


class FrameDecoder:
    """Frames that are asked for in display order are decoded once. Any other starts again from its keyframe."""

    def __init__(self, codec: str) -> None:
        self.codec = codec
        self._lock = threading.RLock()
        self._context: av.VideoCodecContext | None = None
        self._converter: av.video.reformatter.VideoReformatter | None = None
        self._fed = range(0)
        self._waiting: set[int] = set()  # pictures that were fed, and have not come out
        self._out: dict[int, av.VideoFrame] = {}  # the latest frame that was asked for, and those shown after it
        self._damaged = -1

    def holds(self, frame: CodedFrame) -> bool:
        return frame.picture.number in self._out

    def pixels(self, frame: CodedFrame, form: str) -> NDArray[np.uint8]:
        from av.video.reformatter import VideoReformatter

        with self._lock:
            self._converter = self._converter or VideoReformatter()  # kept, because a new one is slow to start
            decoded, colours = self.decode(frame), dict[str, Any]()
            if decoded.colorspace == _BT709:  # av 15 converts as BT.601, unless it is given two different spaces
                colours = {"src_colorspace": "itu709", "dst_colorspace": "itu601"}
                colours["src_color_range"] = FULL_RANGE if decoded.color_range == FULL_RANGE else 0
            return np.ascontiguousarray(self._converter.reformat(decoded, format=form, **colours).to_ndarray(), "u1")

    def decode(self, frame: CodedFrame) -> av.VideoFrame:
        wanted, first = frame.picture.number, frame.pictures[0].number
        with self._lock:
            if wanted not in self._out and not first <= self._damaged <= wanted:
                self._feed(frame.pictures, wanted)
            if wanted not in self._out:
                raise ValueError("the video frame does not decode")
            while (oldest := next(iter(self._out))) != wanted:
                del self._out[oldest]
            return self._out[wanted]

    def _feed(self, pictures: list[Picture], wanted: int) -> None:
        import av  # here, since capture decodes only for the live page

        first = pictures[0].number
        if not self._context or first not in self._fed or (wanted in self._fed and wanted not in self._waiting):
            self._context = cast("av.VideoCodecContext", av.CodecContext.create(self.codec, "r"))
            self._context.thread_count = 1
            # After an H.264 keyframe that is no IDR, pictures may name earlier ones, which is no damage.
            if self.codec == "hevc" or pictures[0].header.is_idr:
                self._context.options = {"err_detect": "explode"}
            self._fed, self._waiting = range(first, first), set()
        try:
            for picture in pictures[self._fed.stop - first :]:
                packet = av.Packet(picture.data)
                packet.pts, self._fed = picture.number, range(self._fed.start, picture.number + 1)
                self._waiting.add(picture.number)
                if self._take(self._context.decode(packet), wanted):
                    return
            self._take(self._context.decode(None), wanted)  # the decoder holds back more than the stream declares
        except av.FFmpegError:
            self._damaged = self._fed.stop - 1
        self._fed = range(0)

    def _take(self, frames: list[av.VideoFrame], wanted: int) -> bool:
        for frame in frames:
            number = frame.pts or 0
            self._waiting.discard(number)
            if wanted not in self._out:
                self._out.clear()
            if not frame.is_corrupt:
                self._out[number] = frame
        return wanted in self._out
