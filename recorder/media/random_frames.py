"""Decodes frames at random from many videos. The sample table says where a frame is, so FFmpeg opens no file."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from recorder.media.decode import VideoFile
from recorder.media.parameter_sets import padded_packet, restore_parameter_sets
from recorder.media.pool import MAX_SHARED_DECODERS, VideoPool
from recorder.media.sample_table import read_sample_table
from recorder.meta.format.arrays import Array

INDEX_BYTES = 24_000_000  # enough for a million frames
_BYTES_PER_INDEX = 1500  # besides its arrays
_FROM_CONTAINER = ("extradata", "width", "height", "colorspace", "color_range", "color_primaries", "color_trc")
_H264_SLICE, _H264_IDR_SLICE = 1, 5


class _FrameIndex(NamedTuple):
    edges: Array  # frame n is the bytes from edges[n] to edges[n + 1]
    seconds: Array
    keyframes: Array
    encoding: bytes

    @classmethod
    def of(cls, path: Path) -> _FrameIndex | None:
        """None unless the file is a plain mp4 whose frames are stored in the order that they are shown."""
        table = read_sample_table(path)
        if table is None or table.keyframes[0] or (table.seconds[1:] <= table.seconds[:-1]).any():
            return None
        return cls(np.concatenate([table.starts, table.ends[-1:]]), table.seconds, table.keyframes, table.encoding)


def _bytes_of(index: _FrameIndex | None) -> int:
    return _BYTES_PER_INDEX + (index.edges.nbytes + index.seconds.nbytes + index.keyframes.nbytes if index else 0)


class _PacketDecoder:
    """Decodes any video that was encoded like `model`."""

    def __init__(self, model: VideoFile) -> None:
        stated = model.stream.codec_context
        self._context = cast("av.VideoCodecContext", av.CodecContext.create(stated.name, "r"))
        for name in _FROM_CONTAINER:
            setattr(self._context, name, getattr(stated, name))
        self._context.thread_count = 1
        self.converter = VideoReformatter()
        self._last: tuple[_FrameIndex, int, av.VideoFrame] | None = None  # None if the decoder must be flushed

    def frame(self, path: Path, index: _FrameIndex, number: int) -> av.VideoFrame | None:
        """None if anything is wrong with the frame, or with those that it builds on."""
        first = keyframe = int(index.keyframes[index.keyframes.searchsorted(number, "right") - 1])
        if self._last and self._last[0] is index and keyframe <= self._last[1] <= number:
            if self._last[1] == number:
                return self._last[2]
            first = self._last[1] + 1
        is_jump = not (self._last and self._last[0] is index and self._last[1] + 1 == first)
        must_flush, self._last = self._last is None, None
        edges = index.edges[first : number + 2].tolist()
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = memoryview(os.pread(descriptor, edges[-1] - edges[0], edges[0]))
        finally:
            os.close(descriptor)
        if len(data) != edges[-1] - edges[0]:
            return None
        if first == keyframe and (must_flush or not self._is_idr(data)):
            self._context.flush_buffers()  # after this, FFmpeg allocates its tables again
        if is_jump:
            restore_parameter_sets(self._context)
        frames: list[av.VideoFrame] = []
        for pts, (start, end) in enumerate(pairwise(edges), first):
            packet = padded_packet(data[start - edges[0] : end - edges[0]])
            packet.pts = pts
            frames = self._context.decode(packet)
            if len(frames) != 1 or frames[0].pts != pts or frames[0].is_corrupt:
                return None
        self._last = index, number, frames[0]
        return frames[0]

    def _is_idr(self, data: memoryview) -> bool:
        """Whether an H.264 keyframe resets the decoder by itself. Each unit has its length in four bytes."""
        start = 0
        while self._context.name == "h264" and start + 4 < len(data):
            if (kind := data[start + 4] & 0x1F) in (_H264_SLICE, _H264_IDR_SLICE):
                return kind == _H264_IDR_SLICE
            start += 4 + int.from_bytes(data[start : start + 4], "big")
        return False


class RandomFrames(threading.local):
    """Gives the same frames and errors as `VideoFile`, which reads the files that are damaged or unusual.

    Each thread has its own indexes and decoders. A pickled copy starts empty.
    """

    def __init__(self, open_videos: int) -> None:
        self._open_videos, self._videos = open_videos, VideoPool(open_videos, share_decoders=True)
        self._indexes, self._index_bytes = OrderedDict[Path, "_FrameIndex | None"](), 0
        self._decoders = OrderedDict[Hashable, _PacketDecoder]()

    def __reduce__(self) -> tuple[type[RandomFrames], tuple[int]]:
        return RandomFrames, (self._open_videos,)

    def frame_at(
        self, path: Path, fps: float, seconds: float, slot: Hashable = None
    ) -> tuple[av.VideoFrame, VideoReformatter]:
        """Returns the frame, and a converter that is kept for it. Each `slot` keeps its own position."""
        if index := self._index(path):
            number = int(index.seconds.searchsorted(seconds - 0.5 / fps))
            if number < len(index.seconds) and index.seconds[number] <= seconds + 0.5 / fps:
                decoder = self._decoder(path, fps, (slot, index.encoding))
                with suppress(av.FFmpegError, OSError):
                    if frame := decoder.frame(path, index, number):
                        return frame, decoder.converter
                self._indexes[path] = None
                self._index_bytes -= _bytes_of(index) - _bytes_of(None)
        with self._videos.video(path, fps, slot) as video:
            return video.frame_at(seconds), video.converter

    def _index(self, path: Path) -> _FrameIndex | None:
        if path in self._indexes:
            self._indexes.move_to_end(path)
            return self._indexes[path]
        index = _FrameIndex.of(path)
        self._index_bytes += _bytes_of(index)
        while self._index_bytes > INDEX_BYTES and self._indexes:
            self._index_bytes -= _bytes_of(self._indexes.popitem(last=False)[1])
        self._indexes[path] = index
        return index

    def _decoder(self, path: Path, fps: float, key: Hashable) -> _PacketDecoder:
        if key not in self._decoders:
            with closing(VideoFile(path, fps)) as model:
                self._decoders[key] = _PacketDecoder(model)
            if len(self._decoders) > MAX_SHARED_DECODERS:
                self._decoders.popitem(last=False)
        self._decoders.move_to_end(key)
        return self._decoders[key]
