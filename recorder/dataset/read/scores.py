"""Reads, checks and writes the files of per-frame scores."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError
from recorder.meta.format.columns import read_parquet
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.score_files import score_files
from recorder.meta.format.withheld_scores import DATASET_KEY, Withheld, why_withheld, with_mark

OLD_COLUMNS = {  # each column of the older file, and what the newer files call it
    "progress_sparse": ("progress", "sarm.sparse_progress"),
    "progress_dense": ("progress", "sarm.dense_progress"),
}
KEYS = ("index", "episode_index", "frame_index")
DAMAGED = "is damaged"


def check_scores(dataset: Dataset, name: Path, listed: Sequence[Entry]) -> tuple[str | None, int]:
    """Returns the file's fault or None, and how many frames of the listed episodes have no score."""
    if dataset.reconciled.moved:
        return "is out of date: another program has moved or shortened episodes", 0
    try:
        return _fit(read_parquet(dataset.file(name), KEYS), listed)
    except (DatasetError, ValueError, KeyError, TypeError, AttributeError, RecursionError, pa.ArrowException):
        return DAMAGED, 0


def stale_scores(dataset: Dataset) -> list[Path]:
    """Returns the score files that describe other episodes. An edit must not renumber them: they would look valid."""
    names = [name for name in score_files(dataset.root) if name not in dataset.damaged_files]
    listed = dataset.layout.episodes() if names else []
    return [name for name in names if check_scores(dataset, name, listed)[0] not in (None, DAMAGED)]


def _fit(table: pa.Table, listed: Sequence[Entry]) -> tuple[str | None, int]:
    index, episode, frame = (table[key].to_numpy() for key in KEYS)
    frames = sum(entry.length for entry in listed)
    totals = json.loads((table.schema.metadata or {}).get(DATASET_KEY, "{}"))
    if totals.get("total_episodes", 0) > len(listed) or totals.get("total_frames", 0) > frames:
        return "is out of date: it scores a larger dataset", 0
    places = np.array([*sorted((e.index, e.first_row, e.length) for e in listed), (-1, 0, 0)]).T
    numbers, starts, lengths = places[:, np.searchsorted(places[0, :-1], episode)]
    if len(wrong := np.flatnonzero((numbers != episode) | (index != starts + frame) | (frame >= lengths))):
        return f"is out of date: its rows for episode {episode[wrong[0]]} are not that episode's", 0
    return None, max(0, frames - len(index))


def read_scores(dataset: Dataset, name: Path) -> tuple[pa.Schema, dict[int, pa.Table]]:
    """Returns the schema, and the rows of each episode by episode number. A withheld file is read like any other."""
    table = read_parquet(dataset.file(name))
    table = pa.table(table.columns, schema=with_mark(table.schema, None))
    dataset.require_unedited()
    for key in KEYS:
        if key not in table.column_names or not pa.types.is_integer(table[key].type) or table[key].null_count:
            raise DatasetError(
                f"{dataset.root / name} has no column {key} of whole numbers. Move it out of the dataset."
            )
    numbers = table["episode_index"].to_numpy()
    if np.any(np.diff(numbers) < 0):
        order = np.argsort(numbers, kind="stable")
        table, numbers = table.take(order), numbers[order]
    episodes, starts, counts = np.unique(numbers, return_index=True, return_counts=True)
    return table.schema, {int(n): table.slice(at, rows) for n, at, rows in zip(episodes, starts, counts, strict=True)}


def withheld(dataset: Dataset, name: Path) -> Withheld | None:
    return why_withheld(read_parquet(dataset.file(name), schema_only=True).schema)


def write_scores(path: Path, schema: pa.Schema, episodes: Sequence[pa.Table]) -> None:
    """Writes a row group for each episode, as LeRobot's tools require."""
    with pq.ParquetWriter(path, schema) as file:
        for table in episodes:
            file.write_table(pa.table(table.columns, schema=schema))


def default_repo_id(dataset: Dataset) -> str:
    """The repo id in the dataset's newest score file, or else its local one."""
    for name in sorted(score_files(dataset.root), key=lambda name: -(dataset.root / name).lstat().st_mtime_ns):
        with suppress(DatasetError, KeyError, TypeError, ValueError):
            metadata = read_parquet(dataset.file(name), schema_only=True).schema.metadata or {}
            return str(json.loads(metadata[DATASET_KEY])["repo_id"])
    return local_repo_id(dataset.root)


def local_repo_id(root: Path) -> str:
    return "local/" + (re.sub(r"[^A-Za-z0-9_]+", "-", root.name).strip("-") or "dataset")


def rename_scored(path: Path, repo_id: str) -> None:
    """Sets the dataset name in a score file. LeRobot refuses scores that name a different dataset."""
    with suppress(DatasetError, KeyError, ValueError, TypeError):  # skips the old format, and damaged files
        metadata = read_parquet(path, schema_only=True).schema.metadata or {}
        if (scored := json.loads(metadata[DATASET_KEY]))["repo_id"] != repo_id:
            with pq.ParquetFile(path) as file:
                episodes = [file.read_row_group(number) for number in range(file.num_row_groups)]
                schema = file.schema_arrow
            renamed = metadata | {DATASET_KEY: json.dumps(scored | {"repo_id": repo_id}).encode()}
            write_scores(path, schema.with_metadata(renamed), episodes)
