"""Adds takes to the gathered dataset. They are exported to its stage first, so that every option of a merge works."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.features import common_features, stored_features
from recorder.dataset.edit.rewrite import Rewrite
from recorder.dataset.export.exporter import nearest_format
from recorder.dataset.export.frame_options import FrameOptions
from recorder.dataset.export.history import HISTORY
from recorder.dataset.export.new_folder import copy_licences
from recorder.dataset.export.request import ExportRequest
from recorder.dataset.read.dataset import Dataset
from recorder.errors import DatasetError, NeedsOptionsError
from recorder.meta.format.info import INFO
from recorder.meta.format.mends import Mends
from recorder.text import Progress, Tell
from recorder.writers.adoption import inspect, unless_as_written
from recorder.writers.store import Store
from recorder.writers.workspace.plan import Plan

_NEW_OPTIONS = "--new-options"


def stage_first_takes(
    plan: Plan, root: Path, request: ExportRequest, takes: Sequence[EpisodeCopy], tell: Tell, progress: Progress
) -> None:
    """The takes must all be kept ones."""
    folder = _exported(plan, root, request, takes, tell, progress)
    names = {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()} - {INFO, HISTORY}
    for name in (*sorted(names), INFO):  # readers trust `info.json`
        plan.put(root / name, folder / name)


def stage_takes(
    plan: Plan,
    store: Store,
    gathered: Dataset,
    request: ExportRequest,
    takes: Sequence[EpisodeCopy],
    tell: Tell,
    progress: Progress,
) -> None:
    """Discarded takes go to `discarded/`."""
    for folder in (gathered, gathered.discarded):
        if folder is not None:
            found = folder.reconciled
            inspect(folder.layout, found.entries, unless_as_written(folder.layout, found))
    request = replace(request, version=nearest_format(gathered))
    try:
        exported = _exported(plan, gathered.root, request, takes, tell, progress)
    except NeedsOptionsError as error:  # its options make the sources fit each other, but perhaps not this dataset
        if request.frames != FrameOptions():
            raise NeedsOptionsError(error.lead, [*error.options, _NEW_OPTIONS]) from None
        raise _refusal(_difference(error), gathered, [source for source in request.sources if len(source)]) from None
    with Dataset(exported) as staged:
        _require_fit(gathered, staged)
        new = [EpisodeCopy.of(e, reason=take.record.reason) for e, take in zip(staged, takes, strict=True)]
        kept, aside = ([copy for copy in new if copy.record.verdict == each] for each in ("kept", "discarded"))
        main = [*map(EpisodeCopy.sharing, gathered), *kept] if kept else None
        discarded = [*map(EpisodeCopy.sharing, gathered.discarded or ()), *aside] if aside else None
        copy_licences([gathered, staged], plan, gathered.root)
        Rewrite(store, plan, gathered, _renaming(tell, staged.root, gathered.root), None).stage(
            main, discarded, progress
        )


def _exported(
    plan: Plan, root: Path, request: ExportRequest, takes: Sequence[EpisodeCopy], tell: Tell, progress: Progress
) -> Path:
    copies = [replace(take, record=take.record.model_copy(update={"reason": None})) for take in takes]
    folder = plan.new_file()
    replace(request, include=()).write(folder, _renaming(tell, folder, root), progress, copies)
    return folder


def _renaming(tell: Tell, staged: Path, root: Path) -> Tell:
    return lambda text: tell(text.replace(str(staged), str(root)))


def _difference(error: DatasetError) -> str:
    """A refusal without its last sentence, which is the advice."""
    text = error.lead if isinstance(error, NeedsOptionsError) else str(error)
    return f"{text.rpartition('. ')[0] or text.rstrip('.')}."


def _refusal(problem: str, gathered: Dataset, datasets: Sequence[Dataset]) -> DatasetError:
    """Replaces a merge's advice, because only the new takes can change."""
    mends = Mends(both=False)
    for dataset in datasets:
        mends.fps(dataset.fps, gathered.fps)
        mends.robot_type(dataset.info.robot_type, gathered.info.robot_type)
        mends.features(*(stored_features(each, lambda _: None) for each in (dataset, gathered)))
    if mends.is_whole and mends.options:
        return NeedsOptionsError(f"{problem} {mends.condition}", [*mends.options, _NEW_OPTIONS])
    return DatasetError(f"{problem} Leave that source out, or gather into a new folder.")


def _require_fit(gathered: Dataset, staged: Dataset) -> None:
    """A merge would leave out the `capture.*` columns that some takes lack. Here, that would lose stored data."""
    try:
        common = common_features([gathered, staged], lambda _: None, first_stays=True)
    except NeedsOptionsError as error:
        raise NeedsOptionsError(error.lead.replace(str(staged.root), "the new takes"), error.options) from None
    except DatasetError as error:
        raise _refusal(_difference(error).replace(str(staged.root), "the new takes"), gathered, [staged]) from None
    if lacking := sorted(stored_features(gathered, lambda _: None).keys() - common.keys()):
        raise DatasetError(
            f"{gathered.root} has {', '.join(lacking)}, which not every source has. "
            "Leave that source out, or gather into a new folder."
        )
