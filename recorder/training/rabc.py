"""RA-BC weights from progress scores, as LeRobot 0.7.1 computes them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from recorder.annotate.images.scorer import ImageScorer
from recorder.annotate.images.store import PictureStore
from recorder.annotate.motion.scorer import SIGNAL, MotionScorer
from recorder.annotate.run import shard_folder
from recorder.annotate.scorer import AnnotationSettings
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.scores import check_scores, read_scores, withheld
from recorder.errors import DatasetError, InputError, suggest
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import read_parquet
from recorder.meta.format.score_files import OLD_SCORES, score_files
from recorder.meta.format.withheld_scores import Withheld, is_from_default_scorer, with_mark
from recorder.text import counted
from recorder.training.config import Rabc

_SIGNALS = ("progress", "sarm.sparse_progress", "sarm.dense_progress", "progress_sparse", "progress_dense")
_EPSILON = 1e-6
_REMEDY = "Run `recorder annotate` again, or set `rabc: false`."


def rabc_weights(dataset: Dataset, settings: Rabc, horizon: int, episodes: Sequence[Episode] = ()) -> dict[int, Array]:
    """The weights of these episodes, or else of the kept ones, by number. Empty if there are no progress scores."""
    if (name := _chosen_file(dataset, settings)) is None:
        return {}
    path = dataset.root / name
    if fault := check_scores(dataset, name, [episode.entry for episode in dataset])[0]:
        raise DatasetError(f"{path} {fault}. {_REMEDY}")
    if withheld(dataset, name) is Withheld.OUTDATED:
        raise DatasetError(f"In {path}, {Withheld.OUTDATED.value}. {_REMEDY}")
    gains = {
        number: progress[np.minimum(np.arange(len(progress)) + horizon, len(progress) - 1)] - progress
        for number, progress in _progress(dataset, name, settings, episodes or dataset.kept).items()
    }
    scored = np.concatenate([np.empty(0), *gains.values()])
    if not len(known := scored[~np.isnan(scored)]):
        return {}
    mean, deviation = max(known.mean(), 0), max(known.std(), _EPSILON)

    def weigh(gain: Array) -> Array:
        soft = np.clip((gain - (mean - 2 * deviation)) / (4 * deviation + _EPSILON), 0, 1)
        return np.select([gain < 0, gain.astype(np.float32) <= settings.kappa], [0, soft], 1).astype(np.float32)

    scale = max(float(weigh(scored).mean()), _EPSILON)
    return {number: weigh(gain) / scale for number, gain in gains.items()}


def _progress(dataset: Dataset, name: Path, settings: Rabc, chosen: Sequence[Episode]) -> dict[int, Array]:
    """Scores any episode that has no scores, or raises. Otherwise its pauses and mistakes would get full weight."""
    path, (schema, tables) = dataset.root / name, read_scores(dataset, name)
    signal, episodes = _chosen_signal(path, schema, settings), list(filter(len, chosen))
    found = {episode.index: np.full(len(episode), np.nan) for episode in episodes}
    for number in sorted(found.keys() & tables.keys()):
        found[number][tables[number]["frame_index"].to_numpy()] = tables[number][signal].to_numpy()
        if np.isinf(found[number]).any():
            raise DatasetError(f"{path} has an infinite {signal} in episode {number}. {_REMEDY}")
    if unscored := [episode for episode in episodes if episode.index not in tables]:
        if signal != SIGNAL or not is_from_default_scorer(schema):
            raise DatasetError(
                f"{path} has no scores for {counted(len(unscored), 'episode')}, such as {unscored[0].index}. "
                "Score the dataset again in the same way, or set `rabc: false`."
            )
        scorer = MotionScorer(dataset, AnnotationSettings())
        with closing(PictureStore(shard_folder(dataset, AnnotationSettings()), dataset)) as store:
            scores_of = ImageScorer(dataset, store, scorer.score).score(unscored)
        for episode in unscored:
            found[episode.index][:] = scores_of(episode).signals[SIGNAL]
    return found


def _info(schema: pa.Schema) -> Any:
    return json.loads((schema.metadata or {}).get(b"lerobot.scores.info", "{}"))


def _chosen_file(dataset: Dataset, settings: Rabc) -> Path | None:
    files = {path.stem: path for path in score_files(dataset.root)}
    if settings.score and files:
        if settings.score not in files:
            raise InputError(f"{dataset.root} has no scores {settings.score!r}. {suggest(settings.score, files)}")
        return files[settings.score]
    signals = {settings.signal} if settings.signal else set(_SIGNALS)
    schemas = {path: read_parquet(dataset.file(path), schema_only=True).schema for path in files.values()}
    fitting = [path for path, schema in schemas.items() if signals & {*with_mark(schema, None).names}]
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
        rising = _info(schema).get("signals", {}).get(signal, {}).get("greater_is_better", True)
    except (ValueError, AttributeError):
        raise DatasetError(f"{path} is damaged. {_REMEDY}") from None
    if rising is not True:
        raise InputError(f"{signal} in {path} is not a signal where greater is better. Choose another.")
    return signal
