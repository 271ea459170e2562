"""Tells of verdicts and takes that a dataset does not show yet."""

from __future__ import annotations

from collections.abc import Iterator

from recorder.dataset.read.dataset import Dataset
from recorder.text import counted
from recorder.writers.workspace.workspace import Workspace


def waiting_notes(dataset: Dataset) -> Iterator[str]:
    """Yields notes on pending verdicts and unsaved takes, for commands that use the kept episodes."""
    if verdicts := count_waiting(dataset):
        yield f"Using {counted(verdicts, 'verdict')} not applied yet, from the review page or an undo."
    if takes := len(Workspace(dataset.root).journal_files()):
        yield f"Leaving out {counted(takes, 'take')} not saved yet. After a crash, run `recorder recover` first."


def count_waiting(dataset: Dataset) -> int:
    return len(dataset.waiting) + len(dataset.discarded.waiting if dataset.discarded else ())
