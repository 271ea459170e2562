"""Makes a snapshot's batch readable by LeRobot, which reads only v3.0."""

from __future__ import annotations

import json
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recorder.dataset.export import exporter
from recorder.meta.format.info import STATS, json_bytes
from recorder.meta.format.stats import Moments, Stats
from recorder.training.snapshot.data import Request, Rows


class BatchSource(NamedTuple):
    root: Path
    rows: Rows  # with the episode numbers of `root`


def readable_batch(request: Request, rows: Rows, excerpt: Path) -> BatchSource:
    """From an older format, exports only the batch's episodes, so that a large dataset needs no extra disk space."""
    dataset = request.dataset
    if not request.needs_export:
        return BatchSource(dataset.root, rows)
    numbers = sorted({episode for episode, _ in rows})
    copies = exporter.choose(dataset, [dataset[number] for number in numbers], ())
    exporter.write(exporter.Export([dataset], copies, "v3.0"), excerpt, lambda _: None)
    stats = json.loads((excerpt / STATS).read_bytes()) | _whole_stats(request)
    (excerpt / STATS).write_bytes(json_bytes(stats))
    return BatchSource(excerpt, [(numbers.index(episode), frame) for episode, frame in rows])


def _whole_stats(request: Request) -> dict[str, Stats]:
    """Returns the statistics of all kept episodes. Quantiles are left out, because they vary from run to run."""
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
