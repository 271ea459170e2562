"""What a reshape in place stages, beside the rewrite of its episodes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from recorder.dataset.columns.changes import ColumnChanges
from recorder.dataset.columns.view import ReshapedDataset
from recorder.dataset.compose.features import MASKS
from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError
from recorder.meta.format.info import INFO, MODALITY, json_bytes
from recorder.meta.format.withheld_scores import is_from_default_scorer
from recorder.text import Tell, counted
from recorder.writers.adoption import STRAYS, place_for_stray, set_strays_aside, unlisted_files
from recorder.writers.workspace.plan import Plan
from recorder.writers.workspace.score_guard import guarded_files


def stage_reshape(plan: Plan, dataset: Dataset, tell: Tell) -> None:
    """Writes `modality.json`, and keeps in `.strays/` each file that has something that the result lacks."""
    if getattr(dataset.info, MASKS, None) and any(dataset.stored_key(key) != key for key in dataset.cameras):
        raise DatasetError(
            f"{dataset.root} has GR00T's masks, which would not follow a renamed camera. "
            f"Remove `{MASKS}` from {INFO} to edit it without the masks."
        )
    kept = 0
    for folder in (folder for folder in (dataset, dataset.discarded) if isinstance(folder, ReshapedDataset)):
        if folder.modality and folder.modality != folder.stored.modality:
            plan.write(folder.root / MODALITY, json_bytes(folder.modality.model_dump(mode="json", exclude_none=True)))
        stored = folder.stored  # an undeclared camera's videos may lie where a renamed camera's will go
        entries = [episode.entry for episode in stored]
        new = folder.info.videos.keys() - stored.info.videos.keys()
        set_strays_aside(plan, folder.root, unlisted_files(stored.layout, entries, new), tell)
        for name in _files_with_losses(folder):
            plan.keep_copy(
                folder.file(name), place_for_stray(dataset.root, folder.root.relative_to(dataset.root) / name)
            )
            kept += 1
    if kept:
        tell(f"Keeping {counted(kept, 'old file')} in {dataset.root / STRAYS}. Delete that folder to free the space.")
        if any(episode.record.raw for episode in dataset.everything):
            tell("The raw files are not changed, so they still hold what was sent.")


def changes_only_texts(dataset: Dataset, changes: ColumnChanges) -> bool:
    """Whether tasks are renamed, and each keeps its number, so that no row changes and no score is outdated."""
    if any(not is_from_default_scorer(file.schema) for file in guarded_files(dataset.root)):
        return False
    listed = [[*folder.tasks.values()] for folder in (dataset, dataset.discarded) if folder is not None]
    are_distinct = all(len({*texts}) == len(texts) for texts in listed)
    return are_distinct and bool(changes.rename_task) and not replace(changes, rename_task={})


def stage_task_texts(plan: Plan, dataset: Dataset) -> dict[str, dict[str, object]]:
    """Writes the lists of tasks and episodes. Returns the amendments of the records, by id."""
    for folder in (folder for folder in (dataset, dataset.discarded) if folder is not None):
        old = folder.stored.tasks
        for change in folder.layout.with_task_texts({old[number]: text for number, text in folder.tasks.items()}):
            plan.write(folder.root / change.path, change.data)
        plan.write(folder.root / INFO, folder.file(INFO).read_bytes())  # by which a reader notices a commit
    return {e.id: {"edited": e.record.edited, "measures": e.record.measures} for e in dataset.everything}


def _files_with_losses(dataset: ReshapedDataset) -> list[Path]:
    used = {clip.path for episode in dataset for clip in episode.entry.videos.values()}
    names = {clip.path for episode in dataset.stored for clip in episode.entry.videos.values()} - used
    if names or dataset.changes_values():
        names |= {INFO, *(episode.entry.data for episode in dataset)}
    return sorted(name for name in names if dataset.has_file(name))
