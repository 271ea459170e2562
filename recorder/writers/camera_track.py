"""One camera's pictures on their way into a video, on a thread of their own."""

from __future__ import annotations

import os
import queue
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

import av
from numpy.typing import NDArray

from recorder.media.encode import OnPacket, Pixels, VideoSpec, VideoWriter
from recorder.media.stills import STILLS, StillsWriter
from recorder.media.thumbnails import Thumbnails, thumbnail
from recorder.meta.format.depth import PIX_FMT
from recorder.meta.format.stats import Histogram

_BATCH_FRAMES = 15  # a run of one camera's frames keeps its encoder in the CPU's cache
_BATCH_BYTES = 8_000_000
_SAMPLE_EVERY = 15
_CORES = threading.BoundedSemaphore(os.cpu_count() or 1)


class ColourPicture(Protocol):
    @property
    def nbytes(self) -> int: ...

    def rgb(self) -> Pixels:
        """Raises ValueError if it will not decode."""


class DepthPicture(Protocol):
    @property
    def nbytes(self) -> int: ...

    def depths(self) -> tuple[NDArray[Any], float]:
        """(H, W), and the metres that a value of 1 stands for. Raises ValueError if it will not decode."""


@dataclass(frozen=True)
class _Copied:
    pixels: Pixels
    nbytes: int

    def rgb(self) -> Pixels:
        return self.pixels


@dataclass(frozen=True)
class Converted:
    frame: av.VideoFrame
    nbytes: int


Picture = ColourPicture | DepthPicture | Converted  # whichever the track's video holds


class CameraTrack:
    """Writes exactly one frame for each `add`. At most three batches are held: then `add` waits.

    The thread is a daemon and is started here, so that a track can still be finished while Python exits.
    """

    def __init__(self, path: Path, spec: VideoSpec, on_packet: OnPacket | None = None) -> None:
        self.path = path
        self.histogram = Histogram(depth=spec.depth)
        self.thumbnails: Thumbnails = {}
        self.undecoded: list[int] = []  # rows that show a neighbour's picture, as their own would not decode
        self._spec, self._on_packet = spec, on_packet
        self._batch: list[Picture | None] = []
        self._batch_bytes = 0
        self._added = self._next_sample = 0
        self._queue: queue.Queue[list[Picture | None] | None] = queue.Queue(1)
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="encoder", daemon=True)
        self._thread.start()

    def detach(self, rgb: Pixels) -> Picture:
        """The next picture to add, from an array that its owner may overwrite.

        Converting it now saves a copy, unless the statistics or a still will need its RGB.
        """
        if self._added % _SAMPLE_EVERY == 0 or self._spec.encoder == STILLS:
            return _Copied(rgb.copy(), rgb.nbytes)
        return Converted(self._spec.frame(rgb), rgb.nbytes // 2)

    def add(self, picture: Picture | None) -> None:
        """None repeats the last picture."""
        self._added += 1
        self._batch.append(picture)
        self._batch_bytes += picture.nbytes if picture else 0

    def send(self) -> None:
        """Hands over a full batch. Apart from `add`, so that a wait that is interrupted leaves no half-added row."""
        self._raise_error()
        if len(self._batch) >= _BATCH_FRAMES or self._batch_bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._batch:
            self._queue.put(self._batch)
            self._batch, self._batch_bytes = [], 0

    def finish(self) -> None:
        self.flush()
        self.stop()
        self._raise_error()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._queue.put(None)
            self._thread.join()

    def _raise_error(self) -> None:
        if self._error:
            raise self._error

    def _run(self) -> None:
        batches = iter(self._queue.get, None)
        try:
            kind = StillsWriter if self._spec.encoder == STILLS else VideoWriter
            video = kind(self.path, self._spec, self._on_packet)
            try:
                for batch in batches:
                    with _CORES:
                        for picture in batch:
                            self._encode(video, picture)
                if self.histogram.rows and not video.frames:
                    self._write(video, self._spec.blank())
            finally:
                video.close()
        except BaseException as error:
            self._error = error
            for _ in batches:  # so that nobody waits for room
                pass

    def _encode(self, video: VideoWriter | StillsWriter, picture: Picture | None) -> None:
        row = self.histogram.rows
        self.histogram.rows += 1
        if isinstance(picture, Converted):
            if row >= self._next_sample:  # only in a recovery: `detach` keeps these as RGB
                self._sample(row, picture.frame.to_ndarray(format=PIX_FMT if self._spec.depth else "rgb24"))
            cast("VideoWriter", video).write(picture.frame)
            return
        try:
            pixels = self._decode(picture) if picture else None
        except ValueError:
            pixels = None
            self.undecoded.append(row)
        if pixels is not None:
            self._write(video, pixels)
        elif video.frames:
            video.repeat()

    def _decode(self, picture: Picture) -> NDArray[Any]:
        if self._spec.depth:
            return self._spec.depth.codes(*cast("DepthPicture", picture).depths())
        return cast("ColourPicture", picture).rgb()

    def _sample(self, row: int, pixels: NDArray[Any]) -> None:
        self.histogram.sample(pixels)
        if not self._spec.depth:
            self.thumbnails[row] = thumbnail(pixels)
        self._next_sample = row + _SAMPLE_EVERY

    def _write(self, video: VideoWriter | StillsWriter, pixels: NDArray[Any]) -> None:
        if video.frames >= self._next_sample:
            self._sample(video.frames, pixels)
        video.write(pixels)
        while video.frames < self.histogram.rows:  # the first picture stands in for those missing before it
            video.repeat()
