"""Cameras of dtype `image`, which LeRobot keeps as PNGs in the frame table. Only a dataset that it began has them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.stats import Histogram
from recorder.writers.video import Pixels, VideoSpec

STILLS = "stills"  # in place of an encoder's name
_STAGED = pa.schema({"still": pa.struct({"bytes": pa.binary(), "path": pa.string()})})


class StillsWriter:
    """Stands in for a VideoWriter. It stages an Arrow stream, so that an episode need not fit in memory."""

    def __init__(self, file: Path, spec: VideoSpec) -> None:
        self._file = file.open("wb")
        self._stream = pa.ipc.new_stream(self._file, _STAGED)
        self._last: pa.RecordBatch | None = None
        self.frames = 0

    def write(self, rgb: Pixels) -> None:
        png = cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()
        self._last = pa.record_batch([[{"bytes": png, "path": None}]], schema=_STAGED)
        self.repeat()

    def repeat(self) -> None:
        self._stream.write_batch(self._last)
        self.frames += 1

    def close(self) -> None:
        with self._file:
            self._stream.close()


def read_stills(staged: Path) -> pa.ChunkedArray:
    with pa.memory_map(str(staged)) as file:
        return pa.ipc.open_stream(file).read_all()["still"]


def stills_metadata(keys: list[str]) -> dict[str, str] | None:
    """LeRobot 0.3.3 decodes only the columns that the file itself calls images."""
    features = {key: {"_type": "Image"} for key in keys}
    return {"huggingface": json.dumps({"info": {"features": features}})} if keys else None


def sample_stills(stills: Iterable[dict[str, bytes] | None]) -> Histogram:
    """Leaves out those that are missing or will not decode."""
    histogram = Histogram()
    for still in stills:
        with suppress(DatasetError):
            histogram.sample(decode_still(still, "A row"))
    return histogram


def decode_still(still: dict[str, bytes] | None, where: str) -> Pixels:
    encoded = still.get("bytes") if isinstance(still, dict) else None
    bgr = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR) if encoded else None
    if bgr is None:
        raise DatasetError(f"{where} holds no readable picture. `recorder check` tells what to do.")
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)
