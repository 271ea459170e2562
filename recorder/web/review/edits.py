"""The page's edits. Each one names the values that it replaces, so it never overwrites what its user has not seen.

An edit locks the dataset only while it runs, and returns the edit that undoes it.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from datetime import datetime, timezone
from itertools import pairwise
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, NonNegativeInt, StrictBool

from recorder.dataset.edit.editor import Editor, Place, editing
from recorder.dataset.edit.subtask_columns import set_labels
from recorder.dataset.query.outcomes import outcome_of
from recorder.dataset.read.dataset import Episode
from recorder.errors import BusyError, InputError, RecorderError
from recorder.meta.format.subtask_entries import marks_of, subtasks_of
from recorder.meta.labels import Labels, Span
from recorder.meta.ledger.pending import MOVES
from recorder.text import canonical
from recorder.web.review.damage import explaining_damage, require_rows
from recorder.web.review.dataset_cache import DatasetCache, DatasetVersion

T = TypeVar("T")


class ConflictError(RecorderError):
    """The value that an edit would replace is not the one that the page showed."""


class ValueChange(BaseModel, Generic[T]):
    was: T
    value: T


class BaseEdit(BaseModel, Generic[T]):
    """Changes one thing about any number of episodes: all of them, or none."""

    kind: str
    changes: dict[str, ValueChange[T]]  # by id
    is_undo: bool = False

    @abstractmethod
    def read(self, version: DatasetVersion, episode: Episode) -> T:
        """The value that the page shows."""

    @abstractmethod
    def write(self, version: DatasetVersion, editor: Editor, values: Mapping[str, T]) -> None: ...

    def to_restore(self, version: DatasetVersion, episode: Episode) -> T:
        """The value that an undo writes."""
        return self.read(version, episode)

    def is_alike(self, stored: T, sent: T) -> bool:
        return stored == sent

    def due(self, version: DatasetVersion) -> dict[str, T]:
        """The values that are not stored yet. So an edit that is sent twice is made once."""
        values = {}
        for name, change in self.changes.items():
            if (now := self.read(version, version[name])) == change.value:
                continue
            if not self.is_alike(now, change.was):
                raise ConflictError(
                    f"The {_NOUNS.get(self.kind, self.kind)} of episode {version.number_of(version[name])} changed "
                    f"elsewhere in the meantime, so nothing was {'undone' if self.is_undo else 'changed'}."
                )
            values[name] = change.value
        return values


class SetNote(BaseEdit[str]):
    kind: Literal["note"]

    def read(self, version: DatasetVersion, episode: Episode) -> str:
        return episode.labels.note

    def write(self, version: DatasetVersion, editor: Editor, values: Mapping[str, str]) -> None:
        editor.amend({name: {"labels": _labelled(version[name], note=note)} for name, note in values.items()})


class SetTask(BaseEdit[str]):
    kind: Literal["task"]

    def read(self, version: DatasetVersion, episode: Episode) -> str:
        return episode.task

    def is_alike(self, stored: str, sent: str) -> bool:
        return canonical(stored) == canonical(sent)

    def write(self, version: DatasetVersion, editor: Editor, values: Mapping[str, str]) -> None:
        if any(len(set(version[name]["task_index"].tolist())) > 1 for name in values):
            raise InputError("This episode has several tasks. `recorder relabel` replaces them all, with no undo.")
        editor.apply(relabel=values, exact_tasks=self.is_undo)


class SetSuccess(BaseEdit[StrictBool | None]):
    kind: Literal["success"]

    def read(self, version: DatasetVersion, episode: Episode) -> bool | None:
        return success_of(episode)

    def write(self, version: DatasetVersion, editor: Editor, values: Mapping[str, bool | None]) -> None:
        for name in (name for name, success in values.items() if success is None):
            if version[name].judged.reason == "failure":
                raise InputError(
                    f"Episode {version.number_of(version[name])} is discarded as a failure, which counts as its mark. "
                    "Restore it first."
                )
        now = {"success": datetime.now(timezone.utc)}  # a dated mark, even a cleared one, overrules a success column
        editor.amend(
            {
                name: {"labels": _labelled(version[name], success=success), "edited": version[name].record.edited | now}
                for name, success in values.items()
            }
        )


class SetSubtasks(BaseEdit[list[Span]]):
    """With no spans, the subtasks from `recorder annotate` apply again."""

    kind: Literal["subtasks"]

    def read(self, version: DatasetVersion, episode: Episode) -> list[Span]:
        return subtasks_of(episode.labels, episode.entry.extra, len(episode))

    def to_restore(self, version: DatasetVersion, episode: Episode) -> list[Span]:
        return marks_of(episode.labels, episode.entry.extra, len(episode))

    def write(self, version: DatasetVersion, editor: Editor, values: Mapping[str, list[Span]]) -> None:
        for name, spans in values.items():
            self._check(version, version[name], spans)
        # Another tool's subtasks must be adopted before they can be removed.
        emptied = [version[name] for name, spans in values.items() if not spans]
        if theirs := {episode.id: episode.labels for episode in emptied if not episode.labels.subtasks}:
            set_labels(editor, theirs)
        set_labels(editor, {name: _labelled(version[name], subtasks=spans) for name, spans in values.items()})

    def _check(self, version: DatasetVersion, episode: Episode, spans: list[Span]) -> None:
        def unnamed(spans: list[Span]) -> int:
            return sum(not span.name.strip() for span in spans)

        if any(not span.start < span.end <= len(episode) for span in spans):
            raise InputError(f"A subtask must hold at least one frame, between 0 and {len(episode)}.")
        if any(first.end > second.start for first, second in pairwise(spans)):
            raise InputError("Subtasks must follow one another without overlapping.")
        if not self.is_undo and unnamed(spans) > unnamed(self.read(version, episode)):
            raise InputError("A subtask needs a name.")
        if not spans and not self.to_restore(version, episode):
            raise InputError("The last automatic subtask cannot be removed. Rename it, or move its ends.")


class SetWaitingVerdict(BaseEdit[str | None]):
    """Changes the list of pending discards and restores. A value is the reason to discard, or None to keep."""

    kind: Literal["verdict"]

    def read(self, version: DatasetVersion, episode: Episode) -> str | None:
        return version.verdict_of(episode)

    def write(self, version: DatasetVersion, editor: Editor, values: Mapping[str, str | None]) -> None:
        moves = version.unapplied(values)
        require_rows(version, [version[name] for name in moves])
        others = {name: why for name, why in version.pending.items() if name not in values}
        editor.set_pending(others | MOVES.validate_python(moves))


class Standing(BaseModel):
    """The verdict that is stored, and the one that counts."""

    reason: str | None
    verdict: str | None  # differs from `reason` while a discard or a restore is pending


class StoredPlace(BaseModel):
    position: NonNegativeInt
    aside: bool  # in `discarded/`


class Apply(BaseEdit[Standing]):
    """Applies pending moves. Its undo gives the episodes their old places, and puts the moves back on the list."""

    kind: Literal["apply"]
    places: dict[str, StoredPlace] = {}

    def read(self, version: DatasetVersion, episode: Episode) -> Standing:
        return Standing(reason=episode.reason, verdict=version.verdict_of(episode))

    def write(self, version: DatasetVersion, editor: Editor, values: Mapping[str, Standing]) -> None:
        editor.apply(
            discard={name: new.reason for name, new in values.items() if new.reason is not None},
            restore=[name for name, new in values.items() if new.reason is None],
            places={name: Place(at.position, at.aside) for name, at in self.places.items() if name in values},
        )
        if again := {name: new.verdict for name, new in values.items() if new.verdict != new.reason}:
            editor.set_pending({name: why for name, why in version.pending.items() if name not in values} | again)


Edit = Annotated[SetNote | SetTask | SetSuccess | SetSubtasks | SetWaitingVerdict | Apply, Field(discriminator="kind")]
_NOUNS = {"success": "mark", "subtasks": "list of subtasks", "apply": "verdict"}


def success_of(episode: Episode) -> bool | None:
    """By the rule that `--where` and the success rate follow."""
    outcome = outcome_of(episode.judged)
    return None if outcome is None else outcome == "success"


def make(cache: DatasetCache, edit: BaseEdit[Any]) -> BaseEdit[Any] | None:
    """Commits the edit. Returns the edit that undoes it, or None if there was nothing to change."""
    if why := cache.why_read_only():
        raise BusyError(why)
    with cache.editing, editing(cache.root, wait_for_scores=False) as editor:
        before = cache.current()
        if not (values := edit.due(before)):
            return None
        old = {name: edit.to_restore(before, before[name]) for name in values}
        with explaining_damage(before):
            edit.write(before, editor, values)
        after = cache.current()
        changes = {name: {"was": edit.read(after, after[name]), "value": old[name]} for name in values}
    places = _places(before, values) if isinstance(edit, Apply) else {}
    return edit.model_validate({"kind": edit.kind, "changes": changes, "places": places, "is_undo": True})


def _places(version: DatasetVersion, names: Mapping[str, object]) -> dict[str, StoredPlace]:
    return {
        episode.id: StoredPlace(position=position, aside=version.is_in_discarded(episode))
        for folder in (version.dataset, version.dataset.discarded or ())
        for position, episode in enumerate(folder)
        if episode.id in names
    }


def _labelled(episode: Episode, **labels: object) -> Labels:
    return episode.labels.model_copy(update=labels)
