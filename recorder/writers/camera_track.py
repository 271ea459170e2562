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

from recorder.media.coded_frames import CodedFrame
from recorder.media.encode import OnPacket, Pixels, VideoSpec, VideoWriter
from recorder.media.passthrough import PassthroughWriter, encoder_input
from recorder.media.stills import STILLS, StillsWriter
from recorder.media.thumbnails import Thumbnails, thumbnail
from recorder.meta.format.depth import METRES, PIX_FMT
from recorder.meta.format.stats import Histogram

_BATCH_FRAMES = 15  # encoding several frames of one camera in a row keeps the encoder in the CPU's cache
_BATCH_BYTES = 8_000_000
_SAMPLE_EVERY = 15
_KEYFRAME_EVERY = 60  # rows between those of a camera's own keyframes that are decoded only to be sampled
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
_Writer = VideoWriter | StillsWriter | PassthroughWriter


class CameraTrack:
    """Writes exactly one frame for each `add`. At most three batches are in memory: then `send` waits.

    The thread is a daemon and is started here, so that a track can still be finished while Python exits.
    """

    def __init__(self, path: Path, spec: VideoSpec, on_packet: OnPacket | None = None, opening_rows: int = 0) -> None:
        self.path = path
        self.histogram = Histogram(depth=spec.depth)
        self.thumbnails: Thumbnails = {}
        self.opening: list[NDArray[Any]] = []  # a thumbnail for each of the first `opening_rows`; none of depth
        self._ends: list[Any] = []  # the first and the latest image
        self._opening_rows = 0 if spec.depth else opening_rows
        self.undecoded: list[int] = []  # rows whose image did not decode, and which repeat a nearby image
        self.depth_pixels = self.clipped_pixels = 0
        self._spec, self._on_packet = spec, on_packet
        self._video: _Writer | None = None  # the first image decides which kind
        self._batch: list[FrameImage | None] = []
        self._batch_bytes = 0
        self._added = self._next_sample = self._next_keyframe_sample = 0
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

    @property
    def copied(self) -> int | None:
        """How many of the camera's own packets were stored. None if none could be."""
        return self._video.copied if isinstance(self._video, PassthroughWriter) else None

    def ends(self) -> list[NDArray[Any]]:
        """The first and the last image, in RGB. Empty for depth, and for packets that were stored undecoded."""
        if self._spec.depth or any(isinstance(each, CodedFrame) for each in self._ends):
            return []
        return [each.to_ndarray(format="rgb24") if isinstance(each, av.VideoFrame) else each for each in self._ends]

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
            try:
                for batch in batches:
                    with _CORES:
                        for image in batch:
                            self._encode(image)
                        if isinstance(self._video, VideoWriter):
                            self._video.encode_held()
                if not self._writer(None).frames and self.histogram.rows:
                    self._write(self._spec.blank())
            finally:
                if self._video:
                    self._video.close()
        except BaseException as error:
            self._error = error
            for _ in batches:  # keep emptying the queue, so that the caller never blocks
                pass

    def _writer(self, first: object) -> _Writer:
        if self._video is None and isinstance(first, CodedFrame):
            self._video = PassthroughWriter(self.path, self._spec, first)
            self.opening, self._opening_rows = [], 0  # every frame would have to be decoded for them
        elif self._video is None and self._spec.encoder == STILLS:
            self._video = StillsWriter(self.path, self._spec, self._on_packet)
        elif self._video is None:
            self._video = VideoWriter(self.path, self._spec, self._on_packet, holds=True)
        return self._video

    def _encode(self, image: FrameImage | None) -> None:
        try:
            pixels = None if image is None else self._decode(image)
        except ValueError:
            pixels = None
            self.undecoded.append(self.histogram.rows)
        self.histogram.rows += 1
        if len(self.opening) < self._opening_rows and not isinstance(pixels, CodedFrame):
            self.opening.append(self._opening_thumbnail(pixels))
        if pixels is not None:
            self._write(pixels)
        elif self._video:
            self._video.repeat()

    def _opening_thumbnail(self, pixels: NDArray[Any] | av.VideoFrame | None) -> NDArray[Any]:
        if pixels is None:
            return self.opening[-1] if self.opening else thumbnail(np.zeros((1, 1, 3), np.uint8))
        return thumbnail(pixels.to_ndarray(format="rgb24") if isinstance(pixels, av.VideoFrame) else pixels)

    def _decode(self, image: FrameImage) -> NDArray[Any] | av.VideoFrame | CodedFrame:
        depth = self._spec.depth
        if isinstance(image, CodedFrame):
            return self._decode_if_needed(image)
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

    def _decode_if_needed(self, image: CodedFrame) -> NDArray[Any] | av.VideoFrame | CodedFrame:
        """Of the packets that are stored as they are, only some keyframes are decoded, for the statistics."""
        video = self._video
        if not (isinstance(video, PassthroughWriter) or (video is None and image.may_copy)):
            return image.rgb() if self._spec.encoder == STILLS else encoder_input(image, self._spec)
        is_sampled = image.picture.header.is_keyframe and self.histogram.rows >= self._next_keyframe_sample
        if is_sampled:
            self._next_keyframe_sample = self.histogram.rows + _KEYFRAME_EVERY
        if is_sampled or not (video and video.can_copy(image)):
            image.decoded()
        return image

    def _sample(self, row: int, pixels: NDArray[Any] | av.VideoFrame | CodedFrame) -> None:
        if isinstance(pixels, CodedFrame):
            if not pixels.is_decoded:
                return
            pixels = pixels.rgb()
        elif isinstance(pixels, av.VideoFrame):
            pixels = pixels.to_ndarray(format=PIX_FMT if self._spec.depth else "rgb24")
        self.histogram.sample(pixels)
        if not self._spec.depth:
            self.thumbnails[row] = thumbnail(pixels)
        self._next_sample = row + _SAMPLE_EVERY

    def _write(self, pixels: Any) -> None:
        video = self._writer(pixels)
        if video.frames >= self._next_sample:
            self._sample(video.frames, pixels)
        video.write(pixels)
        self._ends = [self._ends[0] if self._ends else pixels, pixels]
        while video.frames < self.histogram.rows:  # the first image also fills the rows before it
            video.repeat()
