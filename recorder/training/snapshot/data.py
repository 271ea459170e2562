"""Chooses a snapshot's inputs from a dataset, and fingerprints the dataset. Needs no torch."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

import numpy as np

from recorder.annotate.digests import NUMBERING, digest_of, rows_digest, video_digest
from recorder.dataset.check.remedies import REPAIR
from recorder.dataset.export import exporter
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.folder import is_pattern_to_lerobot
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta.format.arrays import Array
from recorder.meta.format.info import STATS, json_bytes
from recorder.meta.format.stats import Moments, Stats
from recorder.training.views import colour_cameras

_STATE, _ENVIRONMENT = "observation.state", "observation.environment_state"
VECTORS = (_STATE, _ENVIRONMENT)  # what both policies read, besides images

Rows = list[tuple[int, int]]  # episode and frame
Results = dict[str, dict[str, Array]]  # by file and name


@dataclass
class Request:
    """What to train on. Creating it raises if LeRobot could not train on the dataset."""

    dataset: Dataset
    policy: str = "act"
    overrides: Mapping[str, str] = field(default_factory=dict)
    seed: int = 0
    batch_size: int = 2
    action: str = "action"
    cameras: Sequence[str] = ()  # by default all but depth, which neither policy takes

    def __post_init__(self) -> None:
        dataset, root = self.dataset, self.dataset.root
        if not dataset.kept:
            raise DatasetError(f"{root} has no kept episode. Record some, or `recorder restore` some.")
        numeric = [key for key, feature in dataset.features.items() if feature.is_numeric]
        if self.action not in numeric:
            likely = [key for key in numeric if key.startswith("action")] or numeric
            hint = f"Choose from: {', '.join(likely)}." if self.action == "action" else suggest(self.action, numeric)
            raise InputError(f"{root} has no column {self.action!r}. Name the one to learn with --action. {hint}")
        if _STATE not in numeric:
            raise DatasetError(f"{root} has no column {_STATE}, which {self.policy} reads. Record the robot's state.")
        colour = colour_cameras(dataset)
        chosen = {dataset.camera_key(name) for name in self.cameras} or set(colour)
        if unfit := chosen - set(colour):
            raise InputError(f"{min(unfit)} has no colour images, which {self.policy} needs. Name another camera.")
        self.cameras = [key for key in colour if key in chosen]
        if not self.cameras and _ENVIRONMENT not in numeric:
            raise DatasetError(
                f"{self.policy} needs a colour camera or {_ENVIRONMENT}, but {root} has neither. Record one."
            )
        if self.policy == "diffusion" and len({dataset.features[key].size for key in self.cameras}) > 1:
            sizes = ", ".join("{} is {}x{}".format(key, *dataset.features[key].size) for key in self.cameras)
            raise InputError(f"Diffusion needs cameras of one size, but {sizes}. Choose some with --camera.")
        self.needs_export = dataset.info.codebase_version != "v3.0"  # LeRobot trains only on v3.0
        if not self.needs_export:
            _require_readable_in_place(dataset)

    @property
    def columns(self) -> list[str]:
        return [key for key in (*VECTORS, self.action) if key in self.dataset.features]

    @property
    def packages(self) -> list[str]:
        """The extra packages that this policy needs."""
        return ["diffusers"] if self.policy == "diffusion" else []

    def rows(self) -> Rows:
        """Draws the batch uniformly from the kept episodes' frames."""
        kept = self.dataset.kept
        starts = np.cumsum([0, *map(len, kept)])
        if self.batch_size > starts[-1]:
            raise InputError(f"{self.dataset.root} has only {starts[-1]} frames. Lower --batch-size.")
        drawn = sorted(random.Random(self.seed).sample(range(starts[-1]), self.batch_size))
        places = np.searchsorted(starts, drawn, side="right") - 1
        return [(kept[place].index, int(row - starts[place])) for row, place in zip(drawn, places, strict=True)]


def _require_readable_in_place(dataset: Dataset) -> None:
    root = dataset.root
    if is_pattern_to_lerobot(root):
        raise DatasetError(f"LeRobot reads [...] or :: in {root} as a pattern. Move it to a path without them.")
    if not dataset.file(STATS).exists():
        raise DatasetError(f"{root} has no {STATS}, which LeRobot needs to scale its input. Run: {REPAIR}")


def require_finite_columns(request: Request) -> None:
    """Checks all rows. One NaN ends a training run, and a single batch would almost never contain it."""
    for episode in request.dataset.kept:
        for name, values in episode.columns(request.columns).items():
            if len(bad := np.argwhere(~np.isfinite(values))):
                raise DatasetError(
                    f"{name} is {values[tuple(bad[0])]} in episode {episode.index}, frame {bad[0][0]}, so the loss "
                    f"would not be finite. Run: recorder discard DIR {episode.index}"
                )


def fingerprint(request: Request, progress: Callable[[int, int], None] = lambda *_: None) -> dict[str, str]:
    """Returns a digest of each part of the dataset, under a readable name."""
    dataset = request.dataset
    digests = {"features and fps": digest_of([float(dataset.fps), dataset.info.model_dump(mode="json")["features"]])}
    if not request.needs_export:
        digests[str(STATS)] = hashlib.sha256(dataset.file(STATS).read_bytes()).hexdigest()
    cameras = [*colour_cameras(dataset), *(key for key in dataset.cameras if dataset.features[key].is_depth)]
    for done, episode in enumerate(dataset, 1):
        name = f"episode {episode.index}"
        digests[f"{name} rows"] = digest_of([rows_digest(episode), _other_columns(episode)])
        digests[f"{name} labels"] = digest_of([episode.reason, episode.labels.model_dump(mode="json")])
        digests |= {f"{name} {camera}": video_digest(episode, camera) for camera in cameras}
        progress(done, len(dataset))
    return digests


def _other_columns(episode: Episode) -> str:
    """Returns the columns that `rows_digest` leaves out, as text."""
    columns = episode.dataset.info.columns
    names = [name for name, feature in columns.items() if name in NUMBERING or not feature.is_numeric]
    return repr(episode.table(names).to_pydict())


def readable_batch(request: Request, rows: Rows, excerpt: Path) -> tuple[Path, Rows]:
    """Returns a v3.0 dataset and the batch's rows in it. From v2, only the batch's episodes are exported."""
    dataset = request.dataset
    if not request.needs_export:
        return dataset.root, rows
    numbers = sorted({episode for episode, _ in rows})
    copies = exporter.choose(dataset, [dataset[number] for number in numbers], ())
    exporter.write(exporter.Export([dataset], copies, "v3.0"), excerpt, lambda _: None)
    stats = json.loads((excerpt / STATS).read_bytes()) | _whole_stats(request)
    (excerpt / STATS).write_bytes(json_bytes(stats))
    return excerpt, [(numbers.index(episode), frame) for episode, frame in rows]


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
