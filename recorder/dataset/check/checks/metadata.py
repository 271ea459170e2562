"""Checks the metadata, stray files and scores, after the episodes have been read."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from pathlib import Path

from recorder.dataset.check.checked_dataset import CheckedDataset
from recorder.dataset.check.findings import EVO, GROOT_15, GROOTS, LEROBOT, LEROBOTS, OPENPI, TRAINERS
from recorder.dataset.check.remedies import Remedy
from recorder.dataset.compose.features import names_axes
from recorder.dataset.read.scores import check_scores, withheld
from recorder.meta.format.info import INFO, MODALITY
from recorder.meta.format.modality import Modality
from recorder.meta.format.score_files import OLD_SCORES, score_files

_SCANNED = ("data", "videos", "meta/episodes")
_CHANNELS = ("channel", "channels")
_OUR_SCORES, _SARM_SCORES = Path("scores/progress.parquet"), Path("scores/sarm.parquet")
_LEFTOVERS = Path("images")  # where LeRobot keeps an episode's images until it has encoded them


def check_lists(checked: CheckedDataset, stats_readers: tuple[str, ...]) -> None:
    layout, listed, damage = checked.layout, checked.listed, checked.damage
    for path in sorted(damage.unreadable):
        message = "is damaged" if (checked.root / path).exists() else "is missing"
        checked.fault("damaged", message, path, blocks=stats_readers if path == layout.STATS_LIST else TRAINERS)
    for column, (path, value) in damage.mistyped.items():
        groots = GROOTS if column == "episode_index" else (GROOT_15,)
        blocks = groots if checked.has_format_for(GROOT_15) else TRAINERS
        expected = "a time" if column.endswith("timestamp") else "an integer"
        message = f"has {json.dumps(value, default=str)} for {column}, where trainers need {expected}"
        checked.fault("list", message, path, blocks=blocks)
    for path in sorted(damage.blank_lines):
        checked.fault(
            "damaged", "has blank lines", path, blocks=(OPENPI, *(() if path == layout.STATS_LIST else GROOTS))
        )
    where = layout.EPISODES
    for before, index in pairwise([-1, *(entry.index for entry in listed)]):
        if index != before + 1:
            message = f"goes from episode {before} to {index}" if before >= 0 else f"begins at episode {index}"
            checked.fault("numbering", message, where, blocks=LEROBOTS)
    if layout.SHARES_FILES:
        starts = accumulate((entry.length for entry in listed), initial=0)
        for first, start in [(e, start) for e, start in zip(listed, starts, strict=False) if e.first_row != start][:1]:
            checked.fault("index", f"starts the episode at row {first.first_row}, not {start}", where, first.index)
        if entry := next((e for e in listed if e.index in damage.wrong_ends), None):
            message = f"ends the episode at row {damage.wrong_ends[entry.index]}, not {entry.first_row + entry.length}"
            checked.fault("index", message, where, entry.index)
        if not checked.rows_are_in_order:
            checked.fault("numbering", "puts the episodes in another order than their files do", where)


def check_totals(checked: CheckedDataset, tasks: Mapping[int, str]) -> None:
    info, listed = checked.info, checked.listed
    totals = {"total_episodes": len(listed), "total_frames": sum(e.length for e in listed), "total_tasks": len(tasks)}
    for name, total in (totals | checked.layout.extra_totals(len(listed))).items():
        if (given := getattr(info, name, total)) != total:
            readers = {"total_episodes": LEROBOTS, "total_frames": (LEROBOT,), "total_tasks": (LEROBOT,) * (not given)}
            blocks = readers.get(name, ())
            checked.fault("totals", f"gives {name} as {given}, but the lists give {total}", INFO, blocks=blocks)
    end = max(checked.entries, default=-1) + 1
    for name, split in info.splits.items() if listed else ():
        if isinstance(split, str) and any(int(bound) > end for bound in re.findall(r":\s*(\d{1,15})", split)):
            checked.warn("totals", f"gives the {name} split as {split}, but the episodes end at {end}", INFO)
    needed = ["data_path", "chunks_size", *["video_path"] * bool(info.videos)] if checked.has_format_for(OPENPI) else []
    for name in (name for name in needed if name not in info.model_fields_set or not getattr(info, name)):
        checked.fault("totals", f"has no {name}", INFO, blocks=(OPENPI, *GROOTS))
    if isinstance(info.fps, float) and info.fps.is_integer():
        checked.warn("fps", f"gives fps as {info.fps}, where a whole number is usual", INFO)


def check_cameras(checked: CheckedDataset, sizes: Mapping[str, Mapping[int, tuple[int, int]]]) -> None:
    """`sizes` are the images' true sizes, by camera and episode."""
    for key in (key for key in checked.cameras if key in checked.features):
        camera, found = checked.features[key], sizes.get(key, {})
        last = camera.names[2] if isinstance(camera.names, list) and len(camera.names) > 2 else None
        channels_last = camera.shape[:2] == camera.size[::-1]
        is_ambiguous = not names_axes(camera) and (last is None or channels_last != (last in _CHANNELS))
        if is_ambiguous and checked.has_format_for(LEROBOT):
            message = f"names the axes of {key} {json.dumps(camera.names)}, so LeRobot cannot tell its channels"
            checked.fault("camera", message, INFO, blocks=(LEROBOT,))
        if found and camera.size not in found.values() and not checked.holds_discards:
            width, height = Counter(found.values()).most_common(1)[0][0]
            message = f"declares {key} as {list(camera.shape)}, but its images are {width}x{height}"
            checked.fault("size", message, INFO, blocks=(LEROBOT, GROOT_15))
            camera.shape = (height, width, camera.shape[2]) if channels_last else (camera.shape[0], height, width)
            if camera.is_video:
                camera.info = camera.video_info | {"video.height": height, "video.width": width}
        for index in (index for index, size in found.items() if size != camera.size and index not in checked.lost):
            message = "has {} at {}x{}, not at {}x{}".format(key, *found[index], *camera.size)
            checked.report_mismatch("size", message, index, blocks=(LEROBOT, GROOT_15))


def check_modality(checked: CheckedDataset) -> None:
    sections = Modality.model_fields
    for section in sections if checked.modality else ():
        for name, entry in getattr(checked.modality, section).items():
            alone = Modality.model_validate({each: {name: entry} if each == section else {} for each in sections})
            for problem in alone.problems(checked.features):
                names = {"entry": json.dumps(name, ensure_ascii=False), "section": json.dumps(section)}
                message = f"does not resolve: {problem}"
                checked.fault("modality", message, MODALITY, None, remedy=Remedy.CORRECT_ENTRY, blocks=GROOTS, **names)


def check_flags(checked: CheckedDataset) -> None:
    remedy = Remedy.EXPORT_KEPT if checked.kept else Remedy.DISCARD_AS
    for episode in () if checked.holds_discards else checked:
        if episode.reason is not None:
            message = f"is discarded ({episode.reason}) but still in place, so trainers would use it"
            checked.fault("flagged", message, None, episode.index, remedy=remedy, reason=shlex.quote(episode.reason))
        elif reason := episode.judged.reason:
            message = f"waits to be discarded ({reason}), from the review page or an undo, but trainers would use it"
            checked.fault("flagged", message, None, episode.index, remedy=Remedy.DISCARD_AS, reason=shlex.quote(reason))


def check_strays(checked: CheckedDataset, unreadable: set[Path]) -> None:
    entries, root = checked.entries.values(), checked.root
    own = {str(path) for entry in entries for path in entry.files} | set(map(str, checked.layout.list_files()))
    for path in sorted(Path(name) for folder in _SCANNED for name in _files_under(root, folder) if name not in own):
        hidden = any(part.startswith(".") for part in path.parts)
        if path in unreadable:
            checked.fault("damaged", "is cut short or damaged, and belongs to no listed episode", path)
        elif path.suffix == ".parquet" or (path.parts[0] == "data" and checked.has_format_for(OPENPI) and not hidden):
            blocks = (*LEROBOTS, *[EVO] * (path.suffix == ".parquet"))  # GR00T trains on the listed episodes alone
            checked.fault("stray", "belongs to no episode, but trainers would read it", path, blocks=blocks)
        elif path.suffix == ".mp4":
            checked.fault("stray", "belongs to no episode, and breaks LeRobot's editing", path, blocks=())
        else:
            checked.warn("stray", "belongs to no episode", path)
    if any(path.is_file() for path in (root / _LEFTOVERS).glob("*/episode[-_]*/*")):
        checked.warn("stray", "holds images of an episode that LeRobot did not save", _LEFTOVERS)


def _files_under(root: Path, folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(root / folder):
        inside = os.path.relpath(parent, root)
        yield from (f"{inside}/{name}" for name in names)


def check_score_files(checked: CheckedDataset) -> None:
    paths = score_files(checked.root)
    ours = [_OUR_SCORES, OLD_SCORES] if _OUR_SCORES in paths and _SARM_SCORES not in paths else [_OUR_SCORES]
    for path in paths:
        problem, unscored = check_scores(checked, path, checked.listed)
        if problem:
            checked.damaged_files |= {path}
            checked.fault("scores", problem, path, remedy=Remedy.DROP_SCORES, blocks=(LEROBOT,))
        elif not checked.holds_discards and (why := withheld(checked, path)):
            message = f"is withheld from LeRobot, because {why.value}"
            checked.warn("scores", message, path, remedy=Remedy.ANNOTATE if path in ours else Remedy.SCORE_ELSEWHERE)
        elif unscored and not checked.holds_discards:
            message = f"has no score for {unscored} frames, which RA-BC then gives full weight"
            checked.warn("scores", message, path, remedy=Remedy.ANNOTATE if path in ours else Remedy.SCORE_ELSEWHERE)
