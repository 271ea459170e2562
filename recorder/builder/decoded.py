"""A message's fields, values and images, each made when it is first needed."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from recorder.media.coded_frames import CodedFrame
from recorder.sources.fields import Fields
from recorder.sources.image_transforms import SharedImage, TransformedDepth, TransformedImage
from recorder.sources.images import DepthMap
from recorder.sources.protocols.payloads import Payload, unpack_msgpack
from recorder.sources.reader import SourceReader
from recorder.writers.camera_track import FrameImage


class DecodedMessage:
    """Most messages of a fast stream are never used by a row, and so are never decoded."""

    def __init__(self, reader: SourceReader, frames: list[Payload], number: int, is_stripped: bool = False) -> None:
        """`number` is its place among the take's messages. A stripped message is one from `raw/` without its images."""
        self.reader, self.number = reader, number
        self._frames, self._is_stripped = frames, is_stripped
        self._mosaics: dict[tuple[str, bool | None], SharedImage] = {}
        self.video_frames: dict[str, CodedFrame] = {}  # by camera; `VideoCamera` fills this in

    @cached_property
    def fields(self) -> Fields:
        return unpack_msgpack(self._frames[0]) if self._is_stripped else self.reader.unpack(self._frames) or {}

    @cached_property
    def parts(self) -> dict[tuple[str, str], list[Any]]:
        return self.reader.parts(self.fields)

    def image(self, name: str) -> FrameImage:
        camera = self.reader.cameras[name]
        image = self.video_frames.get(name) or self.reader.image(self.fields, name)[0]
        if camera.depth and isinstance(image, DepthMap):
            return TransformedDepth(image, camera, camera.depth.unit_m)
        if not (camera.crop or camera.rotate or camera.resize):
            return image
        origin = self.reader.origin(name)
        if name in self.video_frames or sum(self.reader.origin(other) == origin for other in self.reader.cameras) == 1:
            return TransformedImage(image, camera)
        return TransformedImage(self._mosaics.setdefault(origin, SharedImage(image)), camera)
