"""Renumbers score files along with their episodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Dataset
from recorder.dataset.read.scores import KEYS, OLD_COLUMNS, read_scores, stale_scores, withheld
from recorder.errors import DatasetError
from recorder.meta.format.score_files import DEFAULT_SCORES, OLD_SCORES, score_files
from recorder.meta.format.withheld_scores import (
    Withheld,
    is_from_default_scorer,
    must_be_whole,
    provenance,
    with_mark,
    with_totals,
)
from recorder.text import canonical

Scores = dict[Dataset, tuple[pa.Schema, dict[int, pa.Table]]]  # as `read_scores` gives them
_SARM = Path("scores/sarm.parquet")


def carried_scores(copies: Sequence[EpisodeCopy], root: Path) -> Iterator[tuple[Path, pa.Schema, list[pa.Table]]]:
    """The score files for the dataset at `root`, which will hold these copies."""
    sources = list(dict.fromkeys(copy.episode.dataset for copy in copies))
    names = {each: sorted({*score_files(each.root)} - {*each.damaged_files, *stale_scores(each)}) for each in sources}
    for name in dict.fromkeys(name for dataset in sources for name in names[dataset]):
        scores = {dataset: read_scores(dataset, name) for dataset in sources if name in names[dataset]}
        if name == OLD_SCORES:
            scores = _of_one_kind(scores, names, copies, root)
        schemas, tables, first_row = [schema for schema, _ in scores.values()], [], 0
        if any(_signals(schema) != _signals(schemas[0]) for schema in schemas):
            files = " and ".join(str(dataset.root / name) for dataset in scores)
            raise DatasetError(
                f"{files} hold different signals. Rename one, or score the datasets with the same scorer."
            )
        for number, copy in enumerate(copies):
            if (table := _scores_of(copy, scores)) is not None:
                tables.append(_renumbered(table, copy, number, first_row, schemas[0]))
            first_row += len(copy.rows)
        if tables := [table for table in tables if len(table)]:
            schema = with_totals(schemas[0], len(copies), first_row)
            is_outdated = must_be_whole(name, schema) and _is_outdated(name, copies, scores)
            yield name, with_mark(schema, Withheld.OUTDATED if is_outdated else None), tables


def _is_outdated(name: Path, copies: Sequence[EpisodeCopy], scores: Scores) -> bool:
    """Progress is towards one task text, and two models' progress cannot be compared."""
    scored = [copy for copy in copies if _scores_of(copy, scores) is not None]
    sources = {copy.episode.dataset for copy in scored}
    models = [_model(scores[dataset][0]) for dataset in sources]
    return (
        any(map(_has_new_task, scored))
        or any(model != models[0] for model in models)
        or any(withheld(dataset, name) is Withheld.OUTDATED for dataset in sources)
    )


def _has_new_task(copy: EpisodeCopy) -> bool:
    episode, stored = copy.episode, copy.episode.dataset.stored
    scored = episode if stored is episode.dataset else stored[episode.index]  # a reshape may have renamed its task
    tasks = episode.tasks if copy.task is None else [copy.task]
    return [*map(canonical, tasks)] != [*map(canonical, scored.tasks)]


def _model(schema: pa.Schema) -> object:
    made = provenance(schema)
    return made.get("reward_model_path", made)


def _scores_of(copy: EpisodeCopy, scores: Scores) -> pa.Table | None:
    return scores[copy.episode.dataset][1].get(copy.episode.index) if copy.episode.dataset in scores else None


def _of_one_kind(old: Scores, names: dict[Dataset, list[Path]], copies: Sequence[EpisodeCopy], root: Path) -> Scores:
    """`sarm_progress.parquet` holds the default scorer's progress or SARM's, and the two cannot be compared.

    An edited dataset keeps its kind. A new dataset gets the kind that covers more frames.
    """
    kinds: dict[Path, Scores] = {}
    for dataset, (schema, tables) in old.items():
        kinds.setdefault(DEFAULT_SCORES if is_from_default_scorer(schema) else _SARM, {})[dataset] = schema, tables
    if len(kinds) == 1:
        return old
    own = [scores for scores in kinds.values() if any(dataset.root == root for dataset in scores)]
    for name, scores in kinds.items():
        schema = next(iter(scores.values()))[0]
        for dataset in (dataset for dataset in old if dataset not in scores and name in names[dataset]):
            if tables := _in_old_columns(dataset, name, schema):
                scores[dataset] = schema, tables
    return max(own or kinds.values(), key=lambda scores: sum(len(_scores_of(copy, scores) or ()) for copy in copies))


def _in_old_columns(dataset: Dataset, name: Path, old: pa.Schema) -> dict[int, pa.Table]:
    """Reads a score file under the old file's column names. Empty if it lacks one of those columns."""
    schema, tables = read_scores(dataset, name)
    columns = [next((new for new in OLD_COLUMNS.get(key, [key]) if new in schema.names), "") for key in old.names]
    return {n: table.select(columns).rename_columns(old.names) for n, table in tables.items() if all(columns)}


def _signals(schema: pa.Schema) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in schema if field.name not in KEYS}


def _renumbered(table: pa.Table, copy: EpisodeCopy, number: int, first_row: int, schema: pa.Schema) -> pa.Table:
    stored, kept = table["frame_index"].to_numpy(), np.asarray(copy.rows)
    frames = np.searchsorted(kept, stored)
    inside = kept[np.minimum(frames, len(kept) - 1)] == stored
    if not inside.all():
        table, frames = table.filter(inside), frames[inside]
    keys = dict(zip(KEYS, (first_row + frames, np.full(len(frames), number), frames), strict=True))
    return pa.table({name: keys[name] if name in keys else table[name] for name in schema.names}, schema)
