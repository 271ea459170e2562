"""The builder's side of undo: changes the verdict of a take that is already stored."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from recorder.builder import quality
from recorder.dataset.edit.editor import Editor
from recorder.journal.reports import Notice, Report, Undone
from recorder.meta.format.info import INFO
from recorder.meta.ledger.pending import Amendment, read_amendment
from recorder.meta.ledger.records import Committed
from recorder.writers.store import Store
from recorder.writers.workspace.disk_budget import is_full
from recorder.writers.workspace.journal_names import take_of


def apply_amendments(store: Store, report: Callable[[Report], None]) -> bool:
    """Applies the amendments of stored takes, and says if there were any. Repeating one after a crash is safe."""
    files = store.workspace.amendment_files()
    unbuilt = set(map(take_of, store.workspace.journal_files())) if files else set()
    due = [path for path in files if unbuilt.isdisjoint(_takes_in(path))]
    for path in due:
        try:
            for part in Amendment.model_validate_json(path.read_bytes()).by_part():
                _apply(part, store, report)
        except Exception as error:  # if the file stayed, every later builder would fail on it
            if is_full(error):
                raise  # the builder waits for free space
            why = "its record is damaged" if isinstance(error, ValidationError) else str(error).rstrip(".")
            message = f"Could not change the verdict of take {take_of(path)}: {why}."
            report(Notice(event="error", message=message, take=take_of(path), spoken="Undo failed"))
        path.unlink()
    return bool(due)


def _takes_in(path: Path) -> list[str]:
    amendment = read_amendment(path)
    return [take_of(path), *(amendment.earlier_parts if amendment else ())]


def _apply(wanted: Amendment, store: Store, report: Callable[[Report], None]) -> None:
    editor = Editor(store, lambda text: report(Notice(event="info", message=text)), recording=True)
    stored = editor.dataset.everything if (store.workspace.root / INFO).exists() else []
    episode = next((episode for episode in stored if episode.id == wanted.take), None)
    if episode is None:
        return  # the take was empty
    reason = wanted.reason_for(episode.record)
    restoring = reason is None and episode.reason is not None
    changes: dict[str, object] = {}
    if episode.labels.success != wanted.success:
        changes["labels"] = episode.labels.model_copy(update={"success": wanted.success})
    if restoring and (warnings := quality.warnings_for(store, episode.record)):
        changes["warnings"] = warnings
    if changes:
        editor.amend({episode.id: changes})
    if restoring:
        editor.apply(restore=[episode.id])
    elif reason is not None and reason != episode.reason:
        editor.apply(discard={episode.id: reason}, in_place=wanted.in_place)
    record = editor.dataset.find(episode.id).record
    quality.note_verdict(store, record)
    report(Undone(**Committed.of(record).model_dump(exclude={"event"})))
    for notice in quality.notices(record) if restoring else ():
        report(notice)
