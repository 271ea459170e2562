"""Frames at random, from thousands of files.

Probing a file and starting a decoder cost twice as much as reaching a frame. So files are opened without probing,
and those that were encoded alike share a decoder.
"""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar

import av
from av.video.reformatter import VideoReformatter

from recorder.media.decode import VideoFile, open_video

OPEN_FILES = 32
DECODERS = 16


class Decoder:
    """That of a file which was probed in full."""

    def __init__(self, path: Path) -> None:
        self._container = open_video(path)
        self.context = self._container.streams.video[0].codec_context
        self.converter = VideoReformatter()
        self.reading: UnprobedVideo | None = None

    def close(self) -> None:
        self._container.close()


class UnprobedVideo(VideoFile):
    def __init__(self, path: Path, fps: float) -> None:
        super().__init__(path, fps, codec_whitelist="none")
        codec = self._stream.codec_context
        self.encoding = codec.name, codec.extradata, codec.width, codec.height, codec.colorspace, codec.color_range

    def decoded_by(self, decoder: Decoder, seconds: float) -> av.VideoFrame:
        if decoder.reading is not self:
            if decoder.reading is not None:
                decoder.reading.rest()
            self.rest()
            decoder.reading, self._context = self, decoder.context
        return self.frame_at(seconds)

    def _seek(self, ticks: float) -> av.VideoFrame | None:
        container, context = self._container, self._context
        container.seek(max(0, round(ticks)), stream=self._stream)
        context.flush_buffers()
        self._frames = (frame for packet in container.demux(self._stream) for frame in context.decode(packet))
        return next(self._frames, None)

    def rest(self) -> None:
        """Its next frame takes a seek, and its last one's buffer goes back to the decoder."""
        self._last, self._frames = None, iter(())


Held = TypeVar("Held", Decoder, UnprobedVideo)


def _recent(held: OrderedDict[Hashable, Held], key: Hashable, make: Callable[[], Held], most: int) -> Held:
    found = held[key] = held.pop(key) if key in held else make()
    if len(held) > most:
        held.popitem(last=False)[1].close()
    return found


class Videos:
    """A bounded set of open files and decoders, for each thread of each process."""

    def __init__(self) -> None:
        self._local = threading.local()

    def __reduce__(self) -> tuple[type[Videos], tuple[()]]:
        return Videos, ()

    def frame(self, slot: int, path: Path, fps: float, seconds: float) -> tuple[av.VideoFrame, VideoReformatter]:
        """With a converter that is set up for such frames. Each slot can go on from its last frame without a seek."""
        # What a fork inherits is left alone, since the parent shares its files' positions.
        files, decoders = vars(self._local).setdefault(str(os.getpid()), (OrderedDict(), OrderedDict()))
        video = _recent(files, (slot, path), lambda: UnprobedVideo(path, fps), OPEN_FILES)
        decoder = _recent(decoders, (slot, video.encoding), lambda: Decoder(path), DECODERS)
        return video.decoded_by(decoder, seconds), decoder.converter
