"""Which trainers can use a dataset as it is, and the command that gets there otherwise."""

from __future__ import annotations

from recorder.dataset.check.findings import EVO, GROOT_15, GROOTS, LEROBOT, OPENPI, REPAIR, TRAINERS, Readiness
from recorder.dataset.check.scan import Scan
from recorder.dataset.folder import is_pattern_to_lerobot
from recorder.meta.layout_v2 import LayoutV2
from recorder.meta.modality import DEFAULT_COLUMN

_EXPORT = "recorder export DIR --output OUT --format"


def readiness(scan: Scan) -> dict[str, Readiness]:
    return {trainer: _readiness(scan, trainer) for trainer in TRAINERS}


def _readiness(scan: Scan, trainer: str) -> Readiness:
    suspect = scan.suspect
    if never := _beyond_export(scan, trainer):
        return Readiness(ready=False, why=never)
    faults = [finding for finding in suspect.findings if trainer in finding.blocks]
    why = _needs_export(scan, trainer)
    if not faults and not why:
        return Readiness(ready=True)
    steps = [REPAIR] if any(fault.repairable for fault in faults) else []
    if why or any(fault.code == "flagged" for fault in faults):
        wanted = "v3.0" if trainer == LEROBOT else "v2.1 --exact-time" if trainer == GROOT_15 else "v2.1"
        steps.append(f"{_EXPORT} {wanted}")
    by_hand = any(not fault.repairable and fault.code != "flagged" for fault in faults)
    reasons = [*(["the faults above come first"] if faults else []), *([why] if why else [])]
    return Readiness(ready=False, why="; ".join(reasons), command=None if by_hand else " && ".join(steps))


def _beyond_export(scan: Scan, trainer: str) -> str | None:
    suspect = scan.suspect
    if not suspect.kept:
        return "there is no episode to train on"
    if trainer == LEROBOT and suspect.is_v3 and is_pattern_to_lerobot(suspect.root):
        return "needs a path without [...] or ::, which it takes for a pattern"
    if trainer != LEROBOT and any(feature.is_depth for feature in suspect.features.values()):
        return "needs v2.1, which cannot hold depth"
    if trainer in (*GROOTS, EVO) and not suspect.info.videos:
        return "needs a camera in video files"
    if trainer == EVO and (lacking := set(DEFAULT_COLUMN.values()) - suspect.features.keys()):
        return f"needs the column {min(lacking)}"
    return None


def _needs_export(scan: Scan, trainer: str) -> str | None:
    suspect, stats = scan.suspect, scan.statistics.stored
    if trainer == LEROBOT:
        return None if suspect.is_v3 else "needs v3.0 (LeRobot 0.3 reads this format)"
    if suspect.is_v3:
        return "needs v2.1"
    if trainer == OPENPI:
        return "cannot read the tables' `huggingface` metadata" if scan.rows.has_new_list_type else None
    if trainer == EVO:
        usual = (suspect.info.data_path, suspect.info.video_path) == (LayoutV2.DATA_PATH, LayoutV2.VIDEO_PATH)
        return None if usual else "needs LeRobot's usual paths"
    needs = {"meta/modality.json": not suspect.modality, "meta/stats.json": stats is None}
    if trainer == GROOT_15:
        needs["float64 timestamps"] = not scan.rows.has_exact_time
        needs["statistics without `count`"] = any(isinstance(s, dict) and "count" in s for s in (stats or {}).values())
    missing = [what for what, lacks in needs.items() if lacks]
    return f"needs {', '.join(missing)}" if missing else None
