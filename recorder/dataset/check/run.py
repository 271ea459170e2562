"""A whole check, and the repair."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

import numpy as np

from recorder.dataset.check import metadata
from recorder.dataset.check.findings import Finding, Report
from recorder.dataset.check.rows import ODD_COLUMN
from recorder.dataset.check.scan import Scan
from recorder.dataset.check.suspect import Suspect
from recorder.dataset.check.trainers import readiness
from recorder.dataset.edit import editing
from recorder.dataset.folder import holds_discards
from recorder.dataset.parts import Part
from recorder.dataset.quality import judge_all
from recorder.dataset.shape import Progress, Tell
from recorder.errors import DatasetError
from recorder.meta.info import DISCARDED, INFO
from recorder.meta.ledger import LEDGER
from recorder.meta.modality import DEFAULT_COLUMN, section_of
from recorder.meta.score_files import score_files
from recorder.writers.adoption import STRAYS
from recorder.writers.workspace import Workspace

_RECOVER = "recorder recover DIR"


def _quietly(_done: int, _total: int) -> None:
    pass


def check(root: str | os.PathLike[str], *, deep: bool = False, progress: Progress = _quietly) -> Report:
    """Writes nothing. Raises only if the folder is no dataset at all."""
    workspace = Workspace(root)
    report = Report(root=str(workspace.root), findings=_unfinished(workspace))
    if workspace.plan.exists() or (report.findings and not (workspace.root / INFO).exists()):
        return report  # halfway through a change, the rest would be noise
    try:
        suspect = Suspect(workspace.root)
    except DatasetError as error:
        if not (workspace.root / INFO).is_file():
            raise
        message = str(error).replace(f"{workspace.root}/", "").rpartition(". ")[0]
        report.findings.append(Finding(level="fault", code="unreadable", message=message, remedy="Mend that file"))
        return report
    scan = _examine(suspect, deep, True, progress)
    _check_takes(scan)
    _check_discarded(suspect)
    report.version, report.trainers = suspect.info.codebase_version, readiness(scan)
    report.episodes, report.frames = len(suspect.listed), sum(entry.length for entry in suspect.listed)
    report.findings = sorted([*report.findings, *suspect.findings], key=lambda finding: finding.level)
    return report


def repair(
    root: str | os.PathLike[str], tell: Tell, *, deep: bool = False, progress: Progress = _quietly
) -> tuple[list[Finding], dict[str, str]]:
    """Makes the dataset anew from the episodes that can be read. Returns what it mended, and where files went."""
    root = Workspace(root).root
    with editing(root.parent if holds_discards(root) else root, tell) as editor:
        suspect = Suspect(root)
        scan = _examine(suspect, deep, False, progress)
        mended = [finding for finding in suspect.findings if finding.repairable]
        if not mended:
            return [], {}
        for finding in suspect.findings:
            if finding.code in ("link", ODD_COLUMN) or (finding.code == "ledger" and not finding.repairable):
                raise DatasetError(f"{suspect.root / str(finding.file)} {finding.message}. Mend that first.")
            if finding.code == "time" and not finding.repairable and finding.episode in scan.rows.off_grid:
                raise DatasetError(
                    f"Neither rows nor video run at the {suspect.fps:g} fps of {root / INFO}. Correct it."
                )
        if not suspect.episodes:
            raise DatasetError(f"No episode of {suspect.root} can be read whole, so it is left as it is.")
        parts = [Part.of(episode) for episode in suspect]
        for part in (part for part in parts if part.episode.index in scan.rows.off_grid):
            grid = np.arange(len(part.rows)) / suspect.fps
            part.columns["timestamp"] = grid.astype(suspect.features["timestamp"].dtype)
        folder = STRAYS / secrets.token_hex(3)
        aside = {path: folder / f"{path}.aside" for path in _files_to_keep(suspect, mended)}
        editor.rebuild(suspect, parts, aside, progress)
    return mended, {path.as_posix(): place.as_posix() for path, place in aside.items()}


def _examine(suspect: Suspect, deep: bool, quality: bool, progress: Progress) -> Scan:
    scan = Scan(suspect, deep=deep, quality=quality, progress=progress)
    scan.run()
    metadata.check_lists(suspect)
    metadata.check_totals(suspect, scan.listed_tasks)
    metadata.check_tasks(suspect, scan.listed_tasks)
    metadata.check_modality(suspect)
    metadata.check_flags(suspect)
    metadata.check_strays(suspect, scan.unreadable)
    metadata.check_scores(suspect)
    return scan


def _unfinished(workspace: Workspace) -> list[Finding]:
    remedy = f"{_RECOVER}, unless a recorder is at work on it now"
    left = dict.fromkeys(workspace.journal_files(), "holds a take that is not in the dataset yet")
    left |= {workspace.plan: "is a change that was left half done"} if workspace.plan.exists() else {}
    return [
        Finding(
            level="fault", code="unfinished", message=text, file=str(path.relative_to(workspace.root)), remedy=remedy
        )
        for path, text in left.items()
    ]


def _check_takes(scan: Scan) -> None:
    suspect = scan.suspect
    takes = {episode.index: scan.measures[episode.index] for episode in suspect.kept}
    for index, warnings in judge_all(takes).items():
        for warning in warnings:
            suspect.warn("take", warning, None, index, remedy="Look at it; recorder discard DIR EPISODE sets it aside")
    # Of what a policy reads or predicts. The state and the action are named take by take.
    for key in (key for key in suspect.features if section_of(key) and key not in DEFAULT_COLUMN.values()):
        if takes and all(key in take.zero for take in takes.values()):
            suspect.warn("feature", f"{key} is all zero in every episode", remedy="Leave it out of training")


def _check_discarded(suspect: Suspect) -> None:
    """No trainer reads it, but `restore` and `export` do."""
    if (suspect.root / DISCARDED / INFO).is_file():
        try:
            findings = _examine(Suspect(suspect.root / DISCARDED), False, False, _quietly).suspect.findings
            is_sound = all(finding.level != "fault" for finding in findings)
        except DatasetError:
            is_sound = False
        if not is_sound:
            suspect.warn("discarded", "has faults of its own", DISCARDED, remedy=f"recorder check DIR/{DISCARDED}")


def _files_to_keep(suspect: Suspect, mended: list[Finding]) -> list[Path]:
    """Each that a finding names, all those of the episodes that are lost, and the lists that spoke of them."""
    paths = {Path(finding.file) for finding in mended if finding.file}
    for entry in (suspect.entries[index] for index in suspect.lost):
        paths |= {entry.data, *(clip.path for clip in entry.videos.values())}
    if suspect.lost:
        paths |= {INFO, LEDGER, *suspect.layout.list_files(), *score_files(suspect.root)}
    found = (file for path in paths for file in (suspect.root / path, *(suspect.root / path).rglob("*")))
    return sorted(file.relative_to(suspect.root) for file in set(found) if file.is_file())
