"""The builder's side of undo: gives a stored take the verdict that the operator has changed it to."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from recorder.dataset.edit import Editor
from recorder.errors import RecorderError
from recorder.meta.info import INFO
from recorder.meta.ledger import Committed
from recorder.session.events import Notice, Undone
from recorder.session.journal import Amendment, take_of
from recorder.session.reports import Report
from recorder.writers.store import Store


def apply_amendments(store: Store, report: Callable[[Report], None]) -> bool:
    """Those whose take is stored, in order. Each can be repeated, so a crash before its file is gone does no harm."""
    files = store.workspace.amendment_files()
    unbuilt = set(map(take_of, store.workspace.journal_files())) if files else set()
    due = [path for path in files if take_of(path) not in unbuilt]
    for path in due:
        try:
            _apply(path, store, report)
        except (RecorderError, ValidationError) as error:
            why = "its record is damaged" if isinstance(error, ValidationError) else str(error).rstrip(".")
            message = f"Could not change the verdict of take {take_of(path)}: {why}."
            report(Notice(event="error", message=message, take=take_of(path), spoken="Undo failed"))
        path.unlink()
    return bool(due)


def _apply(path: Path, store: Store, report: Callable[[Report], None]) -> None:
    wanted = Amendment.model_validate_json(path.read_bytes())
    editor = Editor(store, lambda text: report(Notice(event="info", message=text)))
    stored = editor.dataset.everything if (store.workspace.root / INFO).exists() else []
    episode = next((episode for episode in stored if episode.id == wanted.take), None)
    if episode is None:
        return  # the take was empty
    if episode.labels.success != wanted.success:
        editor.amend({episode.id: {"labels": episode.labels.model_copy(update={"success": wanted.success})}})
    if wanted.reason is None and episode.reason is not None:
        editor.apply(restore=[episode.id])
    elif wanted.reason is not None and wanted.reason != episode.reason:
        editor.apply(discard={episode.id: wanted.reason}, in_place=wanted.in_place)
    now = Committed.of(editor.dataset.find(episode.id).record)
    report(Undone(**now.model_dump(exclude={"event"})))
