"""The entry points: `check` and `repair`."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.checks import metadata
from recorder.dataset.check.checks.raw import check_raw_files
from recorder.dataset.check.checks.repeats import check_repeats
from recorder.dataset.check.findings import Finding, Report
from recorder.dataset.check.reading.ahead import read_ahead
from recorder.dataset.check.reading.cache import cache_of, temporary_cache
from recorder.dataset.check.reading.readings import Readings
from recorder.dataset.check.remedies import BEFORE_REPAIR, SETTING_ASIDE, Remedy, with_folder
from recorder.dataset.check.scan import Scan
from recorder.dataset.check.trainers import readiness
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.edit.editor import editing
from recorder.dataset.read.folder import holds_discards
from recorder.errors import DatasetError
from recorder.meta.format.info import DISCARDED, INFO, FormatError, SettingError
from recorder.meta.format.score_files import score_files
from recorder.meta.ledger.records import LEDGER
from recorder.text import Progress, Tell
from recorder.writers.adoption import STRAYS
from recorder.writers.workspace.workspace import Workspace


def check(
    root: str | os.PathLike[str], *, deep: bool = False, workers: int = 1, progress: Progress = lambda *_: None
) -> Report:
    """Writes nothing in the dataset. Raises only if the folder is not a dataset, or its format is unknown.

    With several `workers` it may fork, which is safe only in a process without other threads.
    """
    workspace = Workspace(root)
    report = Report(root=str(workspace.root), findings=_unfinished(workspace))
    if workspace.plan.exists() or (report.findings and not (workspace.root / INFO).exists()):
        return report  # a change is half done, so other findings would mislead
    try:
        checked = CheckedDataset(workspace.root)
    except DatasetError as error:
        if isinstance(error, FormatError) or not (workspace.root / INFO).is_file():
            raise
        report.findings.append(_unreadable(workspace.root, error))
        return report
    with _readings(checked, deep=deep, measures=True) as readings:
        scan = _examine(readings, workers, progress, verify=deep)
        scan.takes.judge()
        check_repeats(readings)
    _check_discarded(checked, workers)
    ids = {episode.index: episode.id for episode in checked}
    for finding in checked.findings:
        finding.episode_id = "" if finding.episode is None else ids.get(finding.episode, "")
    report.version = checked.info.codebase_version
    report.trainers = {} if holds_discards(checked.root) else readiness(scan)
    report.episodes, report.frames = len(checked.listed), sum(entry.length for entry in checked.listed)
    order = {remedy: place for place, remedy in enumerate(Remedy)}
    report.findings = sorted([*report.findings, *checked.findings], key=lambda f: (f.level, order[f.kind]))
    return report


def repair(
    root: str | os.PathLike[str],
    tell: Tell,
    *,
    deep: bool = False,
    workers: int = 1,
    progress: Progress = lambda *_: None,
) -> tuple[list[Finding], dict[str, str]]:
    """Rebuilds the dataset from its readable episodes. Returns the fixed findings, and where files were moved."""
    root = Workspace(root).root
    with editing(root.parent if holds_discards(root) else root, tell) as editor:
        checked = CheckedDataset(root, whole_records=True)
        with temporary_cache() as cache:  # a repair acts only on what it has just read
            scan = _examine(Readings(checked, cache, deep=deep, measures=False), workers, progress, verify=True)
        for finding in (finding for finding in checked.findings if finding.kind in BEFORE_REPAIR):
            cause = "" if checked.episodes else "No episode can be read whole: "
            remedy = with_folder(finding.remedy, str(root))
            raise DatasetError(f"{cause}{root / str(finding.file)} {finding.message}. {remedy}, then repair.")
        fixed = [finding for finding in checked.findings if finding.repairable]
        if not fixed:
            return [], {}
        scan.timing.put_videos_on_grid()
        copies, target = [EpisodeCopy.of(episode) for episode in checked], TargetFeatures.for_edit([checked], tell)
        for copy in (copy for copy in copies if copy.episode.index not in scan.timing.other_rates):
            copy.columns["timestamp"] = target.timestamps(len(copy.rows))
        without_raw = {finding.episode for finding in fixed if finding.kind is Remedy.DROP_RAW}
        for copy in (copy for copy in copies if copy.episode.index in without_raw):
            copy.record.raw = None
        folder = STRAYS / secrets.token_hex(3)
        aside = {path: folder / f"{path}.aside" for path in _files_to_keep(checked, fixed)}
        editor.rebuild(checked, copies, target, aside, progress)
    return fixed, {path.as_posix(): place.as_posix() for path, place in aside.items()}


@contextmanager
def _readings(checked: CheckedDataset, *, deep: bool, measures: bool) -> Iterator[Readings]:
    """A deep check takes nothing from the cache, and leaves there which files the next check must read as deeply."""
    with cache_of(checked.root, "check") as cache:
        if deep:
            with temporary_cache() as empty:
                yield (readings := Readings(checked, empty, deep=True, measures=measures))
                readings.correct(cache)
        else:
            readings = Readings(checked, cache, deep=False, measures=measures)
            readings.earlier_damage = cache.damaged()
            yield readings
            cache.drop_unused()


def _examine(readings: Readings, workers: int, progress: Progress, *, verify: bool) -> Scan:
    read_ahead(readings, workers, progress)  # before the ledger is loaded, so that the workers have that memory
    pa.default_memory_pool().release_unused()
    checked, scan = readings.checked, Scan(readings, verify=verify)
    scan.run()
    metadata.check_lists(checked, scan.statistics.readers())
    metadata.check_totals(checked, scan.tasks.listed)
    metadata.check_cameras(checked, scan.videos.sizes)
    metadata.check_modality(checked)
    metadata.check_flags(checked)
    metadata.check_strays(checked, scan.places.unreadable)
    metadata.check_score_files(checked)
    check_raw_files(readings)
    _refuse_if_nothing_is_left(checked)
    return scan


def _unfinished(workspace: Workspace) -> list[Finding]:
    left = dict.fromkeys(workspace.journal_files(), "holds a take that is not in the dataset yet")
    left |= dict.fromkeys(workspace.amendment_files(), "is an undo that is not applied yet")
    left |= {workspace.plan: "is a change that was left half done"} if workspace.plan.exists() else {}
    names = {str(path.relative_to(workspace.root)): text for path, text in left.items()}
    return [Finding(level="fault", code="unfinished", message=names[n], file=n, kind=Remedy.RECOVER) for n in names]


def _unreadable(root: Path, error: DatasetError) -> Finding:
    finding = Finding(level="fault", code="unreadable", message="", file=INFO.as_posix(), kind=Remedy.PUT_BACK)
    finding.message = str(error).removeprefix(f"{root / INFO} ").replace(f"{root}/", "").rpartition(". ")[0]
    if isinstance(error, SettingError):
        finding.kind, finding.message = Remedy.SET_VALUE, error.problem
        finding.values = {"key": json.dumps(error.key), "value": json.dumps(error.value)}
    elif not str(error).startswith(str(root / INFO)) or (root / INFO).is_symlink():  # the error is about a link
        finding.kind, finding.file = Remedy.COPY, None
    return finding


def _refuse_if_nothing_is_left(checked: CheckedDataset) -> None:
    """If no episode is readable, a repair would empty the dataset. Asks the user to restore the files instead."""
    if checked.episodes or not (checked.listed or checked.info.total_episodes):
        return
    causes = [f for f in checked.findings if f.kind in SETTING_ASIDE or (f.repairable and f.code == "damaged")]
    for finding in causes or [finding for finding in checked.findings if finding.repairable]:
        finding.kind = Remedy.PUT_BACK
    checked.findings = [finding for finding in checked.findings if not finding.repairable]


def _check_discarded(checked: CheckedDataset, workers: int) -> None:
    """No trainer reads `discarded/`, but `restore` and `export` do."""
    if (checked.root / DISCARDED / INFO).is_file():
        try:
            with _readings(CheckedDataset(checked.root / DISCARDED), deep=False, measures=False) as readings:
                findings = _examine(readings, workers, lambda *_: None, verify=False).checked.findings
            is_sound = all(finding.level != "fault" for finding in findings)
        except DatasetError:
            is_sound = False
        if not is_sound:
            checked.warn("discarded", "has faults of its own", DISCARDED, remedy=Remedy.CHECK_DISCARDED)


def _files_to_keep(checked: CheckedDataset, fixed: list[Finding]) -> list[Path]:
    """The files that a finding names, the files of lost episodes, and the metadata that mentions those episodes."""
    paths = {Path(finding.file) for finding in fixed if finding.file}
    for entry in (checked.entries[index] for index in checked.lost):
        paths |= {entry.data, *(clip.path for clip in entry.videos.values())}
    paths |= {record.raw_file for record in checked.reconciled.records if record.episode_index in checked.lost}
    paths |= {LEDGER for finding in fixed if finding.kind is Remedy.DROP_RAW}
    if checked.lost:
        paths |= {INFO, LEDGER, *checked.layout.list_files(), *score_files(checked.root)}
    found = (file for path in paths for file in (checked.root / path, *(checked.root / path).rglob("*")))
    return sorted(file.relative_to(checked.root) for file in set(found) if file.is_file())
