"""The page's edits. Each edit locks the dataset only while it runs, and returns the edit that undoes it."""

from __future__ import annotations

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
from recorder.web.review.dataset_cache import DatasetCache, DatasetVersion


class SetText(BaseModel):
    kind: Literal["task", "note"]
    id: str
    value: str


class SetSuccess(BaseModel):
    kind: Literal["success"] = "success"
    id: str
    value: StrictBool | None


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


Edit = Annotated[SetText | SetSuccess | SetSubtasks | Queue | Apply, Field(discriminator="kind")]


def make(cache: DatasetCache, edit: Edit) -> Edit:
    """Commits the edit, and returns the edit that undoes it."""
    if why := cache.why_read_only():
        raise BusyError(why)
    with cache.editing, editing(cache.root, wait_for_scores=False) as editor:
        version = cache.current()
        if isinstance(edit, Queue):
            return _queue(version, editor, edit)
        if isinstance(edit, Apply):
            return _apply(version, editor, edit)
        episode = version[edit.id]
        if isinstance(edit, SetSubtasks):
            return _set_subtasks(editor, episode, edit.value)
        if edit.kind == "task":
            if len(set(episode["task_index"].tolist())) > 1:
                raise InputError("This episode has several tasks. `recorder relabel` replaces them all, with no undo.")
            editor.apply(relabel={edit.id: edit.value})
            return edit.model_copy(update={"value": episode.task})
        editor.amend({edit.id: {"labels": episode.labels.model_copy(update={edit.kind: edit.value})}})
        return edit.model_copy(update={"value": getattr(episode.labels, edit.kind)})


def _queue(version: DatasetVersion, editor: Editor, edit: Queue) -> Queue:
    before, named = version.pending(), [*(version[name].id for name in edit.add), *edit.drop]
    after = {name: why for name, why in before.items() if name not in edit.drop} | edit.add
    editor.set_pending(version.unapplied(after))
    return Queue(add={name: before[name] for name in named if name in before}, drop=named)


def _apply(version: DatasetVersion, editor: Editor, edit: Apply) -> Apply:
    moves = version.unapplied(edit.moves)
    if moves:
        discard = {name: why for name, why in moves.items() if why is not None}
        editor.apply(discard=discard, restore=[name for name in moves if name not in discard])
    return Apply(moves={name: version[name].reason for name in moves})


def _set_subtasks(editor: Editor, episode: Episode, spans: list[Span]) -> SetSubtasks:
    """With no spans, the subtasks from `recorder annotate` apply again."""
    if any(not span.start < span.end <= len(episode) for span in spans):
        raise InputError(f"A subtask must hold at least one frame, between 0 and {len(episode)}.")
    if any(first.end > second.start for first, second in pairwise(spans)):
        raise InputError("Subtasks must follow one another without overlapping.")
    labels = episode.labels
    marks = marks_of(labels, episode.entry.extra, len(episode))
    if not spans and not marks and labels.subtasks_in_force:
        raise InputError("The last automatic subtask cannot be removed. Rename it, or move its ends.")
    if not spans and marks and not labels.subtasks:
        set_labels(editor, {episode.id: labels})  # another tool's subtasks must be adopted before they can be removed
    set_labels(editor, {episode.id: labels.model_copy(update={"subtasks": spans})})
    return SetSubtasks(id=episode.id, value=marks)
