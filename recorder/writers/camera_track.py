"""Encodes one camera's images into a video, on a background thread."""

from __future__ import annotations

import os
import queue
import threading
from pathlib import Path
from typing import Any, Protocol, cast

import av
import numpy as np
from numpy.typing import NDArray

from recorder.media.encode import OnPacket, Pixels, VideoSpec, VideoWriter
from recorder.media.stills import STILLS, StillsWriter
from recorder.media.thumbnails import Thumbnails, thumbnail
from recorder.meta.format.depth import METRES, PIX_FMT
from recorder.meta.format.stats import Histogram

_BATCH_FRAMES = 15  # encoding several frames of one camera in a row keeps the encoder in the CPU's cache
_BATCH_BYTES = 8_000_000
_SAMPLE_EVERY = 15
_CORES = threading.BoundedSemaphore(os.cpu_count() or 1)


class ColorInput(Protocol):
    @property
    def nbytes(self) -> int: ...

    def rgb(self) -> Pixels:
        """Raises ValueError if decoding fails."""


class DepthInput(Protocol):
    @property
    def nbytes(self) -> int: ...

    def depths(self) -> tuple[NDArray[Any], float]:
        """An (H, W) array, and its unit in metres. Raises ValueError if decoding fails."""


# An array holds RGB, or depths. As in LeRobot, float depths are metres and whole numbers are millimetres.
FrameImage = ColorInput | DepthInput | av.VideoFrame | NDArray[Any]


class CameraTrack:
    """Writes exactly one frame for each `add`. At most three batches are in memory: then `send` waits.

    The thread is a daemon and is started here, so that a track can still be finished while Python exits.
    """

    def __init__(self, path: Path, spec: VideoSpec, on_packet: OnPacket | None = None, opening_rows: int = 0) -> None:
        self.path = path
        self.histogram = Histogram(depth=spec.depth)
        self.thumbnails: Thumbnails = {}
        self.opening: list[NDArray[Any]] = []  # a thumbnail for each of the first `opening_rows`; none of depth
        self._opening_rows = 0 if spec.depth else opening_rows
        self.undecoded: list[int] = []  # rows whose image did not decode, and which repeat a nearby image
        self.depth_pixels = self.clipped_pixels = 0
        self._spec, self._on_packet = spec, on_packet
        self._batch: list[FrameImage | None] = []
        self._batch_bytes = 0
        self._added = self._next_sample = 0
        self._queue: queue.Queue[list[FrameImage | None] | None] = queue.Queue(1)
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="encoder", daemon=True)
        self._thread.start()

    def copy_of(self, pixels: NDArray[Any]) -> FrameImage:
        """Copies the next image, because the caller may overwrite its array.

        Converting RGB to YUV counts as the copy, unless the statistics or an `image` column need the RGB.
        """
        if self._added % _SAMPLE_EVERY == 0 or self._spec.encoder == STILLS or self._spec.depth:
            return pixels.copy()
        return self._spec.frame(pixels)

    def add(self, image: FrameImage | None) -> None:
        """None repeats the last image."""
        self._added += 1
        self._batch.append(image)
        if isinstance(image, av.VideoFrame):
            self._batch_bytes += sum(plane.buffer_size for plane in image.planes)
        elif image is not None:
            self._batch_bytes += image.nbytes

    def send(self) -> None:
        """Queues the batch if it is full. This is not part of `add`, so an interrupted wait leaves no partial row."""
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

    def clipping(self) -> str | None:
        """A phrase that can follow the camera's name. None if no depth was out of range."""
        if not (self.clipped_pixels and self._spec.depth):
            return None
        share = self.clipped_pixels / self.depth_pixels
        amount = f"{share:.0%}" if share >= 0.01 else "under 1%"
        return f"is clipped to {self._spec.depth.span} in {amount} of its pixels"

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
                        for image in batch:
                            self._encode(video, image)
                if self.histogram.rows and not video.frames:
                    self._write(video, self._spec.blank())
            finally:
                video.close()
        except BaseException as error:
            self._error = error
            for _ in batches:  # keep emptying the queue, so that the caller never blocks
                pass

    def _encode(self, video: VideoWriter | StillsWriter, image: FrameImage | None) -> None:
        try:
            pixels = None if image is None else self._decode(image)
        except ValueError:
            pixels = None
            self.undecoded.append(self.histogram.rows)
        self.histogram.rows += 1
        if len(self.opening) < self._opening_rows:
            self.opening.append(self._opening_thumbnail(pixels))
        if pixels is not None:
            self._write(video, pixels)
        elif video.frames:
            video.repeat()

    def _opening_thumbnail(self, pixels: NDArray[Any] | av.VideoFrame | None) -> NDArray[Any]:
        if pixels is None:
            return self.opening[-1] if self.opening else thumbnail(np.zeros((1, 1, 3), np.uint8))
        return thumbnail(pixels.to_ndarray(format="rgb24") if isinstance(pixels, av.VideoFrame) else pixels)

    def _decode(self, image: FrameImage) -> NDArray[Any] | av.VideoFrame:
        depth = self._spec.depth
        if depth is None:
            return image if isinstance(image, av.VideoFrame | np.ndarray) else cast("ColorInput", image).rgb()
        if isinstance(image, av.VideoFrame):  # only during recovery, when the depths as sent are gone
            self.depth_pixels += image.width * image.height
            self.clipped_pixels += depth.count_at_limits(image.to_ndarray(format=PIX_FMT))
            return image
        if isinstance(image, np.ndarray):
            depths, unit_m = image, METRES["m" if image.dtype.kind == "f" else "mm"]
        else:
            depths, unit_m = cast("DepthInput", image).depths()
        self.depth_pixels += depths.size
        self.clipped_pixels += depth.count_clipped(depths, unit_m)
        return depth.codes(depths, unit_m)

    def _sample(self, row: int, pixels: NDArray[Any] | av.VideoFrame) -> None:
        if isinstance(pixels, av.VideoFrame):  # only during recovery: `copy_of` keeps sampled rows as RGB
            pixels = pixels.to_ndarray(format=PIX_FMT if self._spec.depth else "rgb24")
        self.histogram.sample(pixels)
        if not self._spec.depth:
            self.thumbnails[row] = thumbnail(pixels)
        self._next_sample = row + _SAMPLE_EVERY

    def _write(self, video: VideoWriter | StillsWriter, pixels: Any) -> None:
        if video.frames >= self._next_sample:
            self._sample(video.frames, pixels)
        video.write(pixels)
        while video.frames < self.histogram.rows:  # the first image also fills the rows before it
            video.repeat()
