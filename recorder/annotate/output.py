"""Writes the scores and labels of all episodes into the dataset, in one atomic change."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.annotate.motion.scorer import automatic_labels
from recorder.annotate.scorer import AnnotationSettings, EpisodeScores, SignalDescriptors
from recorder.dataset.edit.editor import Editor
from recorder.dataset.edit.subtask_columns import stage_labels
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.dataset.read.scores import KEYS, OLD_COLUMNS
from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import read_parquet
from recorder.meta.format.score_files import OLD_SCORES, UPDATE_DUE
from recorder.meta.format.withheld_scores import DATASET_KEY, is_from_default_scorer
from recorder.text import Progress, Tell
from recorder.writers.workspace.plan import Plan

_TOOL_KEY = "teleop-recorder"


def write_results(
    editor: Editor,
    scores_of: Callable[[Episode], EpisodeScores],
    signals: SignalDescriptors,
    settings: AnnotationSettings,
    repo_id: str,
    tell: Tell,
    progress: Progress,
) -> None:
    """Calls `scores_of` once per episode, so only one episode's scores are in memory at a time."""
    dataset = editor.dataset
    old_columns = {old: name for old, names in OLD_COLUMNS.items() for name in names if name in signals}
    new_metadata = _metadata(dataset, signals, settings, repo_id)
    old_metadata = {"reward_model_path": settings.reward_model_path or "", _TOOL_KEY: "annotate"}
    labels = {}
    with editor.plan() as plan:
        new, old = plan.new_file(), plan.new_file()
        with (
            pq.ParquetWriter(new, _schema(list(signals), new_metadata)) as new_file,
            pq.ParquetWriter(old, _schema(list(old_columns), old_metadata)) as old_file,
        ):
            for done, episode in enumerate(dataset, 1):
                result = scores_of(episode)
                columns = _columns(episode, result, list(signals))
                new_file.write_table(pa.table(columns, new_file.schema))
                renamed = {key: columns[old_columns.get(key, key)] for key in old_file.schema.names}
                old_file.write_table(pa.table(renamed, old_file.schema))
                if settings.reward_model_path is None and len(episode):
                    auto = automatic_labels(episode, result.findings)
                    labels[episode.id] = episode.labels.model_copy(update={"auto": auto})
                progress(done, len(dataset))
        plan.put(dataset.root / settings.score_file, new)
        if not (settings.is_update and _has_other_old_scores(dataset)):
            _back_up_foreign_scores(dataset, plan, tell)
            plan.put(dataset.root / OLD_SCORES, old)
        if settings.reward_model_path is None:
            plan.delete(dataset.root / UPDATE_DUE)
        stage_labels(editor, plan, labels)


def _stored_metadata(dataset: Dataset, name: Path) -> dict[bytes, bytes]:
    return read_parquet(dataset.file(name), schema_only=True).schema.metadata or {}


def _has_other_old_scores(dataset: Dataset) -> bool:
    with suppress(DatasetError):  # missing or damaged
        return not is_from_default_scorer(read_parquet(dataset.file(OLD_SCORES), schema_only=True).schema)
    return False


def _back_up_foreign_scores(dataset: Dataset, plan: Plan, tell: Tell) -> None:
    """Backs up another tool's scores, which may have taken hours to compute. The old format has only one file."""
    with suppress(DatasetError):  # missing or damaged
        if _TOOL_KEY.encode() not in _stored_metadata(dataset, OLD_SCORES):
            places = (dataset.root / f"{OLD_SCORES}.{number}.bak" for number in count(1))
            place = next(path for path in places if not path.exists())
            plan.keep_copy(dataset.file(OLD_SCORES), place)
            tell(f"Another tool wrote {OLD_SCORES}. It is kept as {place.name}.")


def _schema(signals: list[str], metadata: Mapping[str, str]) -> pa.Schema:
    return pa.schema([*((key, pa.int64()) for key in KEYS), *((name, pa.float32()) for name in signals)], metadata)


def _metadata(
    dataset: Dataset, signals: SignalDescriptors, settings: AnnotationSettings, repo_id: str
) -> dict[str, str]:
    totals = {"total_episodes": len(dataset), "total_frames": sum(map(len, dataset))}
    return {
        "lerobot.scores.format": "lerobot.scores",
        "lerobot.scores.schema_version": "1",
        DATASET_KEY.decode(): json.dumps({"repo_id": repo_id} | totals),
        "lerobot.scores.info": json.dumps({"signals": signals, "provenance": settings.model_dump()}),
    }


def _columns(episode: Episode, result: EpisodeScores, signals: list[str]) -> dict[str, Array]:
    frames = np.arange(len(episode))
    keys = (episode.entry.first_row + frames, np.full_like(frames, episode.index), frames)
    for name in signals:
        values = result.signals.get(name, frames[:0])
        if len(values) != len(episode) or not np.isfinite(values).all():
            raise DatasetError(f"Episode {episode.index} lacks {name} for some frames. Annotate it again.")
    return dict(zip(KEYS, keys, strict=True)) | {name: result.signals[name].astype(np.float32) for name in signals}
