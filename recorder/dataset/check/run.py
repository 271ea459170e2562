"""A whole check, and the repair."""

from __future__ import annotations

import json
import os
import secrets
from pathlib import Path

import numpy as np

from recorder.dataset.check import metadata
from recorder.dataset.check.findings import Finding, Report
from recorder.dataset.check.remedies import BEFORE_REPAIR, SETTING_ASIDE, Remedy, with_folder
from recorder.dataset.check.scan import Scan
from recorder.dataset.check.suspect import Suspect
from recorder.dataset.check.trainers import readiness
from recorder.dataset.edit import editing
from recorder.dataset.folder import holds_discards
from recorder.dataset.parts import Part
from recorder.dataset.shape import Progress, Tell
from recorder.errors import DatasetError
from recorder.meta.info import DISCARDED, INFO, FormatError, SettingError
from recorder.meta.ledger import LEDGER
from recorder.meta.score_files import score_files
from recorder.writers.adoption import STRAYS
from recorder.writers.workspace import Workspace


def _quietly(_done: int, _total: int) -> None:
    pass


def check(root: str | os.PathLike[str], *, deep: bool = False, progress: Progress = _quietly) -> Report:
    """Writes nothing. Raises only if the folder is no dataset, or one in an unknown format."""
    workspace = Workspace(root)
    report = Report(root=str(workspace.root), findings=_unfinished(workspace))
    if workspace.plan.exists() or (report.findings and not (workspace.root / INFO).exists()):
        return report  # halfway through a change, the rest would be noise
    try:
        suspect = Suspect(workspace.root)
    except DatasetError as error:
        if isinstance(error, FormatError) or not (workspace.root / INFO).is_file():
            raise
        report.findings.append(_unreadable(workspace.root, error))
        return report
    scan = _examine(suspect, deep, True, progress)
    scan.takes.judge()
    _check_discarded(suspect)
    ids = {episode.index: episode.id for episode in suspect}
    for finding in suspect.findings:
        finding.episode_id = "" if finding.episode is None else ids.get(finding.episode, "")
    report.version, report.trainers = suspect.info.codebase_version, readiness(scan)
    report.episodes, report.frames = len(suspect.listed), sum(entry.length for entry in suspect.listed)
    order = {remedy: place for place, remedy in enumerate(Remedy)}
    report.findings = sorted([*report.findings, *suspect.findings], key=lambda f: (f.level, order[f.kind]))
    return report


def repair(
    root: str | os.PathLike[str], tell: Tell, *, deep: bool = False, progress: Progress = _quietly
) -> tuple[list[Finding], dict[str, str]]:
    """Makes the dataset anew from the episodes that can be read. Returns what it mended, and where files went."""
    root = Workspace(root).root
    with editing(root.parent if holds_discards(root) else root, tell) as editor:
        suspect = Suspect(root, whole_records=True)
        scan = _examine(suspect, deep, False, progress)
        for finding in (finding for finding in suspect.findings if finding.kind in BEFORE_REPAIR):
            cause = "" if suspect.episodes else "No episode can be read whole: "
            remedy = with_folder(finding.remedy, str(root))
            raise DatasetError(f"{cause}{root / str(finding.file)} {finding.message}. {remedy}, then repair.")
        mended = [finding for finding in suspect.findings if finding.repairable]
        if not mended:
            return [], {}
        scan.timing.put_videos_on_grid()
        parts = [Part.of(episode) for episode in suspect]
        for part in (part for part in parts if part.episode.index not in scan.timing.other_rates):
            grid = np.arange(len(part.rows)) / suspect.fps
            part.columns["timestamp"] = grid.astype(suspect.features["timestamp"].dtype)
        folder = STRAYS / secrets.token_hex(3)
        aside = {path: folder / f"{path}.aside" for path in _files_to_keep(suspect, mended)}
        editor.rebuild(suspect, parts, aside, progress)
    return mended, {path.as_posix(): place.as_posix() for path, place in aside.items()}


def _examine(suspect: Suspect, deep: bool, quality: bool, progress: Progress) -> Scan:
    scan = Scan(suspect, deep=deep, quality=quality, progress=progress)
    scan.run()
    metadata.check_lists(suspect, scan.statistics.readers())
    metadata.check_totals(suspect, scan.tasks.listed)
    metadata.check_cameras(suspect, scan.videos.sizes)
    metadata.check_modality(suspect)
    metadata.check_flags(suspect)
    metadata.check_strays(suspect, scan.places.unreadable)
    metadata.check_scores(suspect)
    _refuse_if_nothing_is_left(suspect)
    return scan


def _unfinished(workspace: Workspace) -> list[Finding]:
    left = dict.fromkeys(workspace.journal_files(), "holds a take that is not in the dataset yet")
    left |= dict.fromkeys(workspace.amendment_files(), "is an undo that is not applied yet")
    left |= {workspace.plan: "is a change that was left half done"} if workspace.plan.exists() else {}
    return [
        Finding(
            level="fault",
            code="unfinished",
            message=text,
            file=str(path.relative_to(workspace.root)),
            kind=Remedy.RECOVER,
        )
        for path, text in left.items()
    ]


def _unreadable(root: Path, error: DatasetError) -> Finding:
    finding = Finding(level="fault", code="unreadable", message="", file=INFO.as_posix(), kind=Remedy.PUT_BACK)
    finding.message = str(error).removeprefix(f"{root / INFO} ").replace(f"{root}/", "").rpartition(". ")[0]
    if isinstance(error, SettingError):
        finding.kind, finding.message = Remedy.SET_VALUE, error.problem
        finding.values = {"key": json.dumps(error.key), "value": json.dumps(error.value)}
    elif not str(error).startswith(str(root / INFO)) or (root / INFO).is_symlink():  # it is about a link
        finding.kind, finding.file = Remedy.COPY, None
    return finding


def _refuse_if_nothing_is_left(suspect: Suspect) -> None:
    """A repair would only empty the dataset, so the files must come back first."""
    if suspect.episodes or not (suspect.listed or suspect.info.total_episodes):
        return
    causes = [f for f in suspect.findings if f.kind in SETTING_ASIDE or (f.repairable and f.code == "damaged")]
    for finding in causes or [finding for finding in suspect.findings if finding.repairable]:
        finding.kind = Remedy.PUT_BACK
    suspect.findings = [finding for finding in suspect.findings if not finding.repairable]


def _check_discarded(suspect: Suspect) -> None:
    """No trainer reads it, but `restore` and `export` do."""
    if (suspect.root / DISCARDED / INFO).is_file():
        try:
            findings = _examine(Suspect(suspect.root / DISCARDED), False, True, _quietly).suspect.findings
            is_sound = all(finding.level != "fault" for finding in findings)
        except DatasetError:
            is_sound = False
        if not is_sound:
            suspect.warn("discarded", "has faults of its own", DISCARDED, remedy=Remedy.CHECK_DISCARDED)


def _files_to_keep(suspect: Suspect, mended: list[Finding]) -> list[Path]:
    """Each that a finding names, all those of the episodes that are lost, and the lists that spoke of them."""
    paths = {Path(finding.file) for finding in mended if finding.file}
    for entry in (suspect.entries[index] for index in suspect.lost):
        paths |= {entry.data, *(clip.path for clip in entry.videos.values())}
    if suspect.lost:
        paths |= {INFO, LEDGER, *suspect.layout.list_files(), *score_files(suspect.root)}
    found = (file for path in paths for file in (suspect.root / path, *(suspect.root / path).rglob("*")))
    return sorted(file.relative_to(suspect.root) for file in set(found) if file.is_file())
