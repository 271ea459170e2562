"""Copies subtasks from the ledger to the list of episodes, where trainers read them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.language import language_subtasks
from recorder.dataset.edit.editor import Editor
from recorder.dataset.read.dataset import Episode
from recorder.meta.format.subtask_entries import (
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
    return marks if marks or episode.labels.auto else language_subtasks(episode)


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
            for change in dataset.layout.with_subtask_entries(entries):
                dataset.file(change.path)  # raises if it is a link that leads outside
                plan.write(dataset.root / change.path, change.data)
            for name, shares in proportion_files([(entries[e.index], len(e)) for e in dataset.unflagged or dataset]):
                plan.write(dataset.root / name, shares) if shares else plan.delete(dataset.root / name)
    editor.stage_amendments(plan, {name: {"labels": labels} for name, labels in changes.items()})


def carry_subtasks(copies: Sequence[EpisodeCopy], version: str) -> None:
    """Lists each copy's subtasks in the form of that format, counted from the first kept row."""
    for copy in copies:
        episode, length = copy.episode, len(copy.episode)
        if spans := subtasks_of(episode.labels, copy.extra, length):
            spans = spans_within(spans, copy.rows)
            copy.extra = with_subtasks(copy.extra, length, spans, copy.rows, version, copy.fps)
