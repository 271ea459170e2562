"""Where LeRobot, which reads only v3.0, finds a snapshot's batch."""

from __future__ import annotations

import json
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recorder.dataset.export import exporter
from recorder.meta.format.info import STATS, json_bytes
from recorder.meta.format.stats import Moments, Stats
from recorder.training.snapshot.data import Request, Rows, is_v3


class BatchSource(NamedTuple):
    root: Path
    rows: Rows  # as they are numbered there


def readable_batch(request: Request, rows: Rows, excerpt: Path) -> BatchSource:
    """Of an older dataset, only the batch's episodes are exported, so that its size costs no space."""
    dataset = request.dataset
    if is_v3(dataset):
        return BatchSource(dataset.root, rows)
    numbers = sorted({episode for episode, _ in rows})
    parts = exporter.choose(dataset, [dataset[number] for number in numbers], ())
    exporter.write(exporter.Export([dataset], parts, "v3.0"), excerpt, lambda _: None)
    stats = json.loads((excerpt / STATS).read_bytes()) | _whole_stats(request)
    (excerpt / STATS).write_bytes(json_bytes(stats))
    return BatchSource(excerpt, [(numbers.index(episode), frame) for episode, frame in rows])


def _whole_stats(request: Request) -> dict[str, Stats]:
    """Those that an export of all kept episodes would have, less its quantiles, which vary from run to run."""
    shapes = {key: request.dataset.features[key].shape for key in request.columns}
    moments = {key: Moments.of(np.empty((0, prod(shape)))) for key, shape in shapes.items()}
    for episode in request.dataset.kept:
        for key, values in episode.columns(request.columns).items():
            moments[key] = moments[key].merged(Moments.of(values.reshape(-1, prod(shapes[key])).astype(np.float64)))
    names = ("min", "max", "mean", "std")
    return {
        key: dict(zip(names, np.reshape(moments[key].summary(), (-1, *shape)).tolist(), strict=True))
        for key, shape in shapes.items()
    }
