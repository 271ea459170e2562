"""Renumbers tasks. Tasks merge by text, so their numbers differ from dataset to dataset."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.read.dataset import Dataset
from recorder.meta.format.arrays import Array
from recorder.meta.format.layouts.base import Layout


def tasks_in_use(dataset: Dataset, copies: Sequence[EpisodeCopy]) -> list[str]:
    """The dataset's tasks that the copies use, in the dataset's order. Reads rows only while a task seems unused."""
    unused = set(dataset.tasks.values()) - {text for copy in copies for text in _listed(copy)}
    for copy in (copy for copy in copies if unused):
        episode, source = copy.episode, copy.episode.dataset
        declared = [key for key in _task_columns(source, source.features) if key in source.info.columns]
        for key in episode.table(declared).column_names:
            if _holds_tasks(key, values := episode[key][np.asarray(copy.rows)]):
                unused -= {source.tasks.get(number) for number in np.unique(values).tolist()}
    return [text for _, text in sorted(dataset.tasks.items()) if text not in unused]


def renumber_tasks(copy: EpisodeCopy, columns: dict[str, Array], layout: Layout) -> list[str]:
    """Numbers the tasks as `layout` does, in each column that refers to one. Returns the episode's tasks."""
    dataset, old = copy.episode.dataset, columns["task_index"]
    used = list(dict.fromkeys(old.ravel().tolist()))
    if unknown := [n for n in used if n not in dataset.tasks and copy.task is None]:
        raise copy.error(f"refers to task {unknown[0]}, which is not listed")
    replaced = set(used if copy.task is not None else ())
    for key in _task_columns(dataset, columns):
        if key not in columns or not _holds_tasks(key, columns[key]):
            continue
        numbers = used if key == "task_index" else np.unique(columns[key]).tolist()
        texts = {n: text for n in numbers if (text := copy.task if n in replaced else dataset.tasks.get(n)) is not None}
        new = layout.task_indices(texts.values())
        if moved := {n: new[text] for n, text in texts.items() if new[text] != n}:
            renumbered = [moved.get(n, n) for n in columns[key].ravel().tolist()]
            columns[key] = np.array(renumbered, columns[key].dtype).reshape(columns[key].shape)
    own = [dataset.tasks[n] for n in used if n in dataset.tasks]
    if copy.task is None:
        return list(dict.fromkeys([*_listed(copy), *own]))
    return list(dict.fromkeys([copy.task, *(text for text in _listed(copy) if text not in own)]))


def _listed(copy: EpisodeCopy) -> list[str]:
    """The episode's tasks, without those that only the cut-off rows have."""
    if copy.is_whole:
        return copy.episode.tasks
    texts = [copy.episode.dataset.tasks.get(number) for number in copy.episode["task_index"].tolist()]
    cut = {*texts} - {texts[row] for row in copy.rows}
    return [text for text in copy.episode.tasks if text not in cut]


def _holds_tasks(key: str, values: Array) -> bool:
    return key == "task_index" or values.dtype.kind in "iu"


def _task_columns(dataset: Dataset, columns: Iterable[str]) -> list[str]:
    """GR00T's annotation columns also hold task numbers. Without a `modality.json`, they are found by name."""
    named = [key for key in columns if key.startswith("annotation.")]
    if dataset.modality:
        named = dataset.modality.annotation_columns()
    return list(dict.fromkeys(["task_index", *named]))
