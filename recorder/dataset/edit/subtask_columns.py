"""Copies subtasks from the ledger to the list of episodes, where trainers read them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.language import said_subtasks
from recorder.dataset.edit.editor import Editor
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.meta.format import layout_v2, layout_v3
from recorder.meta.format.columns import parquet_bytes, read_parquet
from recorder.meta.format.subtask_entries import (
    IS_SUBTASK_ENTRY,
    SARM_COLUMNS,
    Extra,
    marks_of,
    proportion_files,
    subtasks_of,
    with_subtasks,
)
from recorder.meta.labels import Labels, Span, spans_within
from recorder.writers.workspace.plan import Plan


def marks_in(episode: Episode) -> list[Span]:
    """The marked subtasks. A language column counts only before the first annotation: later, it may be our own."""
    marks = marks_of(episode.labels, episode.entry.extra, len(episode))
    return marks if marks or episode.labels.auto else said_subtasks(episode)


def set_labels(editor: Editor, changes: Mapping[str, Labels]) -> None:
    """Replaces the labels of episodes, by id, and updates what trainers read. Rows and videos do not change."""
    with editor.plan() as plan:
        stage_labels(editor, plan, changes)


def stage_labels(editor: Editor, plan: Plan, changes: Mapping[str, Labels]) -> None:
    changes = dict(changes)
    for dataset in (editor.dataset, editor.dataset.discarded):
        if dataset is None:
            continue
        entries: dict[int, Extra] = {}
        for episode in dataset:
            old, extra, length = episode.labels, episode.entry.extra, len(episode)
            spans = before = subtasks_of(old, extra, length)
            if (new := changes.get(episode.id)) is not None:
                if not old.subtasks and not new.subtasks:  # another tool's marks move into the ledger
                    new = changes[episode.id] = new.model_copy(update={"subtasks": marks_in(episode)})
                spans = new.subtasks_in_force
            if spans or before:
                extra = with_subtasks(extra, length, spans, range(length), dataset.info.codebase_version, dataset.fps)
            entries[episode.index] = extra
        if any(entries[episode.index] != episode.entry.extra for episode in dataset):
            lists = _tables if dataset.info.codebase_version == "v3.0" else _lines
            for name, content in lists(dataset, entries):
                plan.write(dataset.root / name, content)
            for name, shares in proportion_files([(entries[e.index], len(e)) for e in dataset.unflagged or dataset]):
                plan.write(dataset.root / name, shares) if shares else plan.delete(dataset.root / name)
    editor.stage_amendments(plan, {name: {"labels": labels} for name, labels in changes.items()})


def carry_subtasks(copies: Sequence[EpisodeCopy], version: str) -> None:
    """Lists each copy's subtasks in the form of that format, counted from the first kept row."""
    for copy in copies:
        episode, length = copy.episode, len(copy.episode)
        if spans := subtasks_of(episode.labels, copy.extra, length):
            spans = spans_within(spans, copy.rows)
            copy.extra = with_subtasks(copy.extra, length, spans, copy.rows, version, episode.dataset.fps)


def _tables(dataset: Dataset, entries: Mapping[int, Extra]) -> Iterator[tuple[Path, bytes]]:
    """All files get the same columns, because LeRobot cannot load a column that the first file lacks."""
    names = [name for name in dataset.layout.list_files() if name != layout_v3.TASKS]
    stored = {field.name: field.type for n in names for field in read_parquet(dataset.file(n), schema_only=True).schema}
    used = {key for extra in entries.values() for key in extra if IS_SUBTASK_ENTRY(key)}
    kinds = {key: kind for key, kind in (SARM_COLUMNS | stored | SARM_COLUMNS).items() if key in used}
    for name in names:
        table = read_parquet(dataset.file(name))
        table = table.drop_columns([key for key in table.column_names if IS_SUBTASK_ENTRY(key)])
        rows = [entries.get(number, {}) for number in table["episode_index"].to_pylist()]
        for key, kind in kinds.items():
            table = table.append_column(key, pa.array([row.get(key) for row in rows], kind))
        yield name, parquet_bytes(table)


def _lines(dataset: Dataset, entries: Mapping[int, Extra]) -> Iterator[tuple[Path, bytes]]:
    lines = []
    for line in map(json.loads, filter(bytes.strip, dataset.file(layout_v2.EPISODES).read_bytes().splitlines())):
        others = {key: value for key, value in line.items() if not IS_SUBTASK_ENTRY(key)}
        lines.append(json.dumps(others | dict(entries[int(line["episode_index"])])) + "\n")
    yield layout_v2.EPISODES, "".join(lines).encode()
