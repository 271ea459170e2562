"""Stills: cameras of dtype `image`, stored as PNGs in the frame table. Only datasets begun by LeRobot have them."""

from __future__ import annotations

import json
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa

from recorder.errors import DatasetError
from recorder.media.encode import OnPacket, Packet, Pixels, VideoSpec
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import METRES, DepthScale

Still = dict[str, bytes] | bytes | None
STILLS = "stills"  # in place of an encoder's name
_FARTHEST_M = 65.535  # the largest depth in 16-bit millimetres
_STAGED = pa.schema({"still": pa.struct({"bytes": pa.binary(), "path": pa.string()})})


class StillsWriter:
    """Has VideoWriter's interface. Writes an Arrow stream to disk, so that an episode need not fit in memory."""

    def __init__(self, file: Path, spec: VideoSpec, on_packet: OnPacket | None = None) -> None:
        self._on_packet, self._png = on_packet, b""
        self._file = file.open("wb")
        self._stream = pa.ipc.new_stream(self._file, _STAGED)
        self._last: pa.RecordBatch | None = None
        self.frames = 0

    def write(self, rgb: Pixels) -> None:
        self._png = cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
        self._last = pa.record_batch([[{"bytes": self._png, "path": None}]], schema=_STAGED)
        self.repeat()

    def repeat(self) -> None:
        self._stream.write_batch(self._last)
        if self._on_packet:
            self._on_packet(Packet(self.frames, self._png, True, "png", b""))
        self.frames += 1

    def close(self) -> None:
        with self._file:
            self._stream.close()


def read_stills(staged: Path) -> pa.ChunkedArray:
    with pa.memory_map(str(staged)) as file:
        return pa.ipc.open_stream(file).read_all()["still"]


def stills_metadata(keys: list[str]) -> dict[str, str] | None:
    """Returns Parquet metadata that marks the columns as images. LeRobot 0.3.3 decodes only marked columns."""
    features = {key: {"_type": "Image"} for key in keys}
    return {"huggingface": json.dumps({"info": {"features": features}})} if keys else None


def as_stills(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Converts a column of plain image bytes, which other tools write, to LeRobot's struct."""
    if not (pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type)):
        return column
    kind = _STAGED.field("still").type
    fields = ([chunk.cast(pa.binary()), pa.nulls(len(chunk), pa.string())] for chunk in column.chunks)
    return pa.chunked_array([pa.StructArray.from_arrays(each, fields=list(kind)) for each in fields], kind)


def still_scale(depth: DepthScale | None) -> DepthScale | None:
    """Returns the scale for a histogram of depth stills, which are not limited to a video's depth range."""
    return depth and DepthScale(depth_min=0, depth_max=_FARTHEST_M, unit=depth.unit)


def stored_pixels(still: Still, where: str, how: int = cv2.IMREAD_UNCHANGED) -> Array:
    """By default with the stored channels and type. Colour is BGR."""
    encoded = still.get("bytes") if isinstance(still, dict) else still
    pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), how) if encoded and isinstance(encoded, bytes) else None
    if pixels is None:
        raise DatasetError(f"{where} holds no readable image. `recorder check` tells what to do.")
    return pixels


def decode_still(still: Still, where: str, depth: DepthScale | None = None) -> Array:
    """Returns RGB, or depth as float32 millimetres (H, W, 1). A depth still is stored in the scale's unit."""
    pixels = stored_pixels(still, where, cv2.IMREAD_ANYDEPTH if depth else cv2.IMREAD_COLOR)
    if depth:
        return np.atleast_3d(pixels * (METRES[depth.unit] / METRES["mm"])).astype(np.float32)
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)
