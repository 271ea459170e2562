"""Reads whatever a crash left of the Python writer's journal."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any, cast

import av
import numpy as np

from recorder.files import has_data_from
from recorder.media.encode import VideoSpec
from recorder.media.stills import STILLS
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import Feature
from recorder.writers.python_api.frame_records import (
    EpisodeHeader,
    PacketRecord,
    RowRecord,
    VerdictRecord,
    checksum_of,
    read_record,
)
from recorder.writers.template import Template

_DECODERS = {"av1": "libdav1d"}  # FFmpeg's built-in AV1 decoder needs hardware support


class FrameReader:
    def __init__(self, descriptor: int, backlog: Path) -> None:
        self._journal, self._backlog = descriptor, backlog
        self.header: EpisodeHeader | None = None
        self.verdict: VerdictRecord | None = None
        self._rows: dict[int, int] = {}  # each row's offset in the journal
        self._packets: dict[str, list[int]] = defaultdict(list)
        start = 0
        while True:
            item, end = read_record(descriptor, start)
            match item:
                case EpisodeHeader():
                    self.header = item
                case RowRecord():
                    self._rows[item.number] = start
                case PacketRecord():
                    self._packets[item.camera].append(start)
                case VerdictRecord():
                    self.verdict = item
                case None:
                    break
            start = end
        self.damaged = has_data_from(descriptor, end)

    def rows(self, template: Template) -> Iterator[tuple[dict[str, Any], str]]:
        """Each row with its task, for `EpisodeBuffer.add`. Stops at the first row that lacks an image."""
        columns = template.columns
        decoded = {key: self._decoded(key, spec) for key, spec in template.videos.items()}
        upcoming = {key: next(frames, None) for key, frames in decoded.items()}
        for number in range(self.verdict.rows if self.verdict else len(self._rows)):
            if number not in self._rows:
                return
            row = cast("RowRecord", read_record(self._journal, self._rows[number])[0])
            images = self._unencoded(row)
            for key, spec in template.videos.items():
                if (frame := upcoming[key]) and frame.pts == number:
                    images.setdefault(key, _image(frame, spec))
                    upcoming[key] = next(decoded[key], None)
            if len(images) < len(decoded):
                return
            values = {key: _value(value, columns[key]) for key, value in row.values.items() if key in columns}
            yield values | images, row.task

    def _unencoded(self, row: RowRecord) -> dict[str, Any]:
        """The row's raw images from the backlog. Empty if a later row has reused the slot."""
        images: dict[str, Any] = {}
        sizes = [np.dtype(dtype).itemsize * prod(shape) for dtype, shape in row.images.values()]
        with suppress(FileNotFoundError), self._backlog.open("rb") as file:
            if row.offset + sum(sizes) <= os.fstat(file.fileno()).st_size:
                file.seek(row.offset)
                parts = [file.read(size) for size in sizes]
                if checksum_of(parts) == row.checksum:
                    for (key, (dtype, shape)), part in zip(row.images.items(), parts, strict=True):
                        images[key] = np.frombuffer(part, dtype).reshape(shape)
        return images

    def _decoded(self, camera: str, spec: VideoSpec) -> Iterator[av.VideoFrame]:
        """The camera's frames in order. A frame's `pts` is its row number."""
        decoder: av.VideoCodecContext | None = None
        for start in self._packets[camera]:
            encoded = cast("PacketRecord", read_record(self._journal, start)[0])
            if decoder is None:
                name = _DECODERS.get(encoded.codec, encoded.codec)
                decoder = cast("av.VideoCodecContext", av.CodecContext.create(name, "r"))
                decoder.width, decoder.height = spec.size
                decoder.extradata, decoder.thread_count = encoded.extradata or None, 1
            packet = av.Packet(len(encoded.data))  # with the padding that decoders read into
            packet.update(encoded.data)
            packet.pts, packet.is_keyframe = encoded.row, encoded.is_keyframe
            yield from decoder.decode(packet)
        if decoder:
            yield from decoder.decode(None)


def _image(frame: av.VideoFrame, spec: VideoSpec) -> av.VideoFrame | Array:
    if spec.encoder == STILLS:
        return frame.to_ndarray(format="rgb24")
    frame.pict_type = av.video.frame.PictureType.NONE  # otherwise the encoder must reuse the frame type
    return frame


def _value(value: Any, feature: Feature) -> Any:
    return value if isinstance(value, str) else np.frombuffer(value[1], value[0]).reshape(feature.shape)
