"""Tasks merge by text, so an episode's task numbers change with the dataset that holds it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from recorder.dataset.compose.parts import EpisodeCopy
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.arrays import Array
from recorder.meta.format.layout import Layout


def tasks_in_use(dataset: Dataset, parts: Sequence[EpisodeCopy]) -> list[str]:
    """Those of its tasks that the parts name or refer to, in its order. Rows are read only while one is in doubt."""
    unused = set(dataset.tasks.values()) - {text for part in parts for text in _listed(part)}
    for part in (part for part in parts if unused):
        episode, source = part.episode, part.episode.dataset
        declared = [key for key in _task_columns(source, source.features) if key in source.info.columns]
        for key in episode.table(declared).column_names:
            if _holds_tasks(key, values := episode[key][part.rows.start : part.rows.stop]):
                unused -= {source.tasks.get(number) for number in np.unique(values).tolist()}
    return [text for _, text in sorted(dataset.tasks.items()) if text not in unused]


def retask(part: EpisodeCopy, columns: dict[str, Array], layout: Layout) -> list[str]:
    """Numbers the tasks as `layout` does, in each column that refers to one. Returns the episode's tasks."""
    dataset, old = part.episode.dataset, columns["task_index"]
    used = list(dict.fromkeys(old.ravel().tolist()))
    if unknown := [n for n in used if n not in dataset.tasks and part.task is None]:
        raise part.misfit(f"refers to task {unknown[0]}, which is not listed")
    replaced = set(used if part.task is not None else ())
    for key in _task_columns(dataset, columns):
        if key not in columns or not _holds_tasks(key, columns[key]):
            continue
        numbers = used if key == "task_index" else np.unique(columns[key]).tolist()
        texts = {n: text for n in numbers if (text := part.task if n in replaced else dataset.tasks.get(n)) is not None}
        new = layout.task_indices(texts.values())
        if moved := {n: new[text] for n, text in texts.items() if new[text] != n}:
            renumbered = [moved.get(n, n) for n in columns[key].ravel().tolist()]
            columns[key] = np.array(renumbered, columns[key].dtype).reshape(columns[key].shape)
    own = [dataset.tasks[n] for n in used if n in dataset.tasks]
    if part.task is None:
        return list(dict.fromkeys([*_listed(part), *own]))
    return list(dict.fromkeys([part.task, *(text for text in _listed(part) if text not in own)]))


def _listed(part: EpisodeCopy) -> list[str]:
    """Its episode's tasks, less those that only rows which are cut off have."""
    if part.is_whole:
        return part.episode.tasks
    texts = [part.episode.dataset.tasks.get(number) for number in part.episode["task_index"].tolist()]
    cut = {*texts} - {*texts[part.rows.start : part.rows.stop]}
    return [text for text in part.episode.tasks if text not in cut]


def _holds_tasks(key: str, values: Array) -> bool:
    return key == "task_index" or values.dtype.kind in "iu"


def _task_columns(dataset: Dataset, columns: Iterable[str]) -> list[str]:
    """GR00T's annotation columns hold numbers of tasks too. Without a `modality.json`, their names must tell."""
    named = [key for key in columns if key.startswith("annotation.")]
    if dataset.modality:
        named = [entry.original_key or f"annotation.{name}" for name, entry in dataset.modality.annotation.items()]
    return list(dict.fromkeys(["task_index", *named]))
