"""The page's edits. Each edit locks the dataset only while it runs, and returns the edit that undoes it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictBool

from recorder.dataset.edit.editor import Editor, editing
from recorder.dataset.edit.subtask_columns import set_labels
from recorder.dataset.read.dataset import Episode
from recorder.errors import BusyError, InputError
from recorder.meta.format.subtask_entries import marks_of
from recorder.meta.labels import Span
from recorder.meta.ledger.pending import Moves
from recorder.web.review.dataset_cache import DatasetCache


class SetTask(BaseModel):
    kind: Literal["task"] = "task"
    id: str
    value: str


class SetSuccess(BaseModel):
    kind: Literal["success"] = "success"
    id: str
    value: StrictBool | None


class SetNote(BaseModel):
    kind: Literal["note"] = "note"
    id: str
    value: str


class SetSubtasks(BaseModel):
    kind: Literal["subtasks"] = "subtasks"
    id: str
    value: list[Span]


class Queue(BaseModel):
    """Changes the list of pending discards and restores."""

    kind: Literal["queue"] = "queue"
    add: Moves = {}
    drop: list[str] = []


class Apply(BaseModel):
    """Applies pending moves. The page names them, so that only the moves that the user saw are applied."""

    kind: Literal["apply"] = "apply"
    moves: Moves


Edit = Annotated[SetTask | SetSuccess | SetNote | SetSubtasks | Queue | Apply, Field(discriminator="kind")]


def make(cache: DatasetCache, edit: Edit) -> Edit:
    """Commits the edit, and returns the edit that undoes it."""
    with _holding(cache) as editor:
        if isinstance(edit, Queue):
            return _queue(cache, editor, edit)
        if isinstance(edit, Apply):
            return _apply(cache, editor, edit)
        episode = cache.current()[edit.id]
        if isinstance(edit, SetTask):
            if len(set(episode["task_index"].tolist())) > 1:
                raise InputError("This episode has several tasks. `recorder relabel` replaces them all, with no undo.")
            editor.apply(relabel={edit.id: edit.value})
            return SetTask(id=edit.id, value=episode.task)
        if isinstance(edit, SetSubtasks):
            return _set_subtasks(editor, episode, edit.value)
        editor.amend({edit.id: {"labels": episode.labels.model_copy(update={edit.kind: edit.value})}})
        return edit.model_copy(update={"value": getattr(episode.labels, edit.kind)})


@contextmanager
def _holding(cache: DatasetCache) -> Iterator[Editor]:
    if why := cache.why_read_only():
        raise BusyError(why)
    with cache.editing, editing(cache.root) as editor:
        yield editor


def _queue(cache: DatasetCache, editor: Editor, edit: Queue) -> Queue:
    version = cache.current()
    before, named = version.pending(), [*(version[name].id for name in edit.add), *edit.drop]
    after = {name: why for name, why in before.items() if name not in edit.drop} | edit.add
    editor.set_pending(version.unapplied(after))
    return Queue(add={name: before[name] for name in named if name in before}, drop=named)


def _apply(cache: DatasetCache, editor: Editor, edit: Apply) -> Apply:
    version = cache.current()
    moves = version.unapplied(edit.moves)
    if moves:
        discard = {name: why for name, why in moves.items() if why is not None}
        editor.apply(discard=discard, restore=[name for name in moves if name not in discard])
    return Apply(moves={name: version[name].reason for name in moves})


def _set_subtasks(editor: Editor, episode: Episode, spans: list[Span]) -> SetSubtasks:
    """With no spans, the subtasks from `recorder annotate` apply again."""
    _check_spans(spans, episode)
    labels = episode.labels
    marks = marks_of(labels, episode.entry.extra, len(episode))
    if not spans and not marks and labels.subtasks_in_force:
        raise InputError("The last automatic subtask cannot be removed. Rename it, or move its ends.")
    if not spans and marks and not labels.subtasks:
        set_labels(editor, {episode.id: labels})  # another tool's subtasks must be adopted before they can be removed
    set_labels(editor, {episode.id: labels.model_copy(update={"subtasks": spans})})
    return SetSubtasks(id=episode.id, value=marks)


def _check_spans(spans: list[Span], episode: Episode) -> None:
    if any(not span.start < span.end <= len(episode) for span in spans):
        raise InputError(f"A subtask must hold at least one frame, between 0 and {len(episode)}.")
    if any(first.end > second.start for first, second in pairwise(spans)):
        raise InputError("Subtasks must follow one another without overlapping.")
