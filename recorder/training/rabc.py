"""RA-BC weights from progress scores, as LeRobot 0.7.1 computes them."""

from __future__ import annotations

import json
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.reader import Dataset
from recorder.dataset.scores import OLD_SCORES, fit_of_scores, read_scores, score_files
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta.arrays import Array
from recorder.meta.columns import read_parquet
from recorder.training.config import Rabc

_SIGNALS = ("progress", "sarm.sparse_progress", "sarm.dense_progress", "progress_sparse", "progress_dense")
_EPSILON = 1e-6
_REMEDY = "Run `recorder annotate` again, or set `rabc: false`."


def rabc_weights(dataset: Dataset, settings: Rabc, horizon: int) -> dict[int, Array]:
    """By episode number, for the kept episodes. Empty if the dataset has no progress scores."""
    if (name := _chosen_file(dataset, settings)) is None:
        return {}
    path = dataset.root / name
    if fault := fit_of_scores(dataset, name, [episode.entry for episode in dataset])[0]:
        raise DatasetError(f"{path} {fault}. {_REMEDY}")
    schema, tables = read_scores(dataset, name)
    signal, gains = _chosen_signal(path, schema, settings), {}
    for episode in dataset.kept:
        progress = np.full(len(episode), np.nan)
        if (table := tables.get(episode.index)) is not None:
            progress[table["frame_index"].to_numpy()] = table[signal].to_numpy()
        if np.isinf(progress).any():
            raise DatasetError(f"{path} has an infinite {signal} in episode {episode.index}. {_REMEDY}")
        gains[episode.index] = progress[np.minimum(np.arange(len(episode)) + horizon, len(episode) - 1)] - progress
    if unscored := len(gains.keys() - tables.keys()):
        warnings.warn(f"{path} lacks {unscored} episodes, which get full weight. {_REMEDY}", stacklevel=2)
    scored = np.concatenate([np.empty(0), *(gain for number, gain in gains.items() if number in tables)])
    if not len(known := scored[~np.isnan(scored)]):
        return {}
    mean, deviation = max(known.mean(), 0), max(known.std(), _EPSILON)

    def weigh(gain: Array) -> Array:
        soft = np.clip((gain - (mean - 2 * deviation)) / (4 * deviation + _EPSILON), 0, 1)
        return np.select([gain < 0, gain.astype(np.float32) <= settings.kappa], [0, soft], 1).astype(np.float32)

    scale = max(float(weigh(scored).mean()), _EPSILON)
    return {number: weigh(gain) / scale for number, gain in gains.items()}


def _chosen_file(dataset: Dataset, settings: Rabc) -> Path | None:
    files = {path.stem: path for path in score_files(dataset.root)}
    if settings.score and files:
        if settings.score not in files:
            raise InputError(f"{dataset.root} has no scores {settings.score!r}. {suggest(settings.score, files)}")
        return files[settings.score]
    signals = {settings.signal} if settings.signal else set(_SIGNALS)
    fitting = [
        path for path in files.values() if signals & {*read_parquet(dataset.file(path), schema_only=True).column_names}
    ]
    found = [path for path in fitting if path != OLD_SCORES] or fitting
    if len(found) > 1:
        names = ", ".join(path.stem for path in found)
        raise InputError(f"{dataset.root} has several progress scores: {names}. Choose with `rabc: {{score: NAME}}`.")
    return next(iter(found or (files.values() if settings.signal else ())), None)


def _chosen_signal(path: Path, schema: pa.Schema, settings: Rabc) -> str:
    numeric = [field.name for field in schema if pa.types.is_floating(field.type) or pa.types.is_integer(field.type)]
    signal = settings.signal or next((name for name in _SIGNALS if name in numeric), _SIGNALS[0])
    if signal not in numeric:
        raise InputError(f"{path} has no signal {signal!r}. Set `rabc: {{signal: NAME}}`. {suggest(signal, numeric)}")
    try:
        described = json.loads((schema.metadata or {}).get(b"lerobot.scores.info", "{}")).get("signals", {})
        rising = described.get(signal, {}).get("greater_is_better", True)
    except (ValueError, AttributeError):
        raise DatasetError(f"{path} is damaged. {_REMEDY}") from None
    if rising is not True:
        raise InputError(f"{signal} in {path} is not a signal where greater is better. Choose another.")
    return signal
