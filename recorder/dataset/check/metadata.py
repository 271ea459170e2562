"""Checks what describes the episodes, and what lies beside them, once they have been read."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import accumulate, pairwise
from pathlib import Path

from recorder.dataset.check.findings import GROOTS, LEROBOT, LEROBOTS, REPAIR
from recorder.dataset.check.suspect import Suspect
from recorder.dataset.scores import fit_of_scores
from recorder.meta.columns import read_parquet
from recorder.meta.info import INFO, MODALITY
from recorder.meta.score_files import score_files

_SCANNED = ("data", "videos", "meta/episodes")
_LEFTOVERS = Path("images")  # where LeRobot keeps an episode's pictures until it has encoded them


def check_lists(suspect: Suspect) -> None:
    layout, listed = suspect.layout, suspect.listed
    for path in sorted(layout.damaged):
        suspect.fault("damaged", "is damaged" if (suspect.root / path).exists() else "is missing", path)
    for path in sorted(layout.blank_lines):
        suspect.fault("damaged", "has blank lines", path, blocks=GROOTS)
    where = layout.EPISODES
    for before, index in pairwise([-1, *(entry.index for entry in listed)]):
        if index != before + 1:
            message = f"goes from episode {before} to {index}" if before >= 0 else f"begins at episode {index}"
            suspect.fault("numbering", message, where, blocks=LEROBOTS)
    if suspect.is_v3:
        starts = accumulate((entry.length for entry in listed), initial=0)
        if wrong := [(e, start) for e, start in zip(listed, starts, strict=False) if e.first_row != start][:1]:
            entry, start = wrong[0]
            suspect.fault("index", f"starts it at row {entry.first_row}, where {start} is due", where, entry.index)
        if any(a.data > b.data for a, b in pairwise(listed)):
            suspect.fault("numbering", "puts the episodes in another order than their files' names do", where)


def check_totals(suspect: Suspect, tasks: Mapping[int, str]) -> None:
    info, listed = suspect.info, suspect.listed
    totals = {"total_episodes": len(listed), "total_frames": sum(e.length for e in listed), "total_tasks": len(tasks)}
    unread = {}  # by any trainer
    if not suspect.is_v3:
        unread = {"total_videos": len(listed) * len(info.videos), "total_chunks": -(-len(listed) // info.chunks_size)}
    for name, total in (totals | unread).items():
        if (given := getattr(info, name, total)) != total:
            blocks = () if name in unread else LEROBOTS
            suspect.fault("totals", f"gives {name} as {given}, but the lists make it {total}", INFO, blocks=blocks)
    if listed and info.splits.keys() == {"train"} and info.splits["train"] != f"0:{info.total_episodes}":
        suspect.warn("totals", f"gives the train split as {info.splits['train']}, not 0:{len(listed)}", INFO)
    if isinstance(info.fps, float) and info.fps.is_integer():
        suspect.warn("fps", f"gives fps as {info.fps}, where a whole number is usual", INFO)


def check_tasks(suspect: Suspect, tasks: Mapping[int, str]) -> None:
    path = suspect.layout.TASKS
    if suspect.is_v3 and tasks:
        schema = read_parquet(suspect.root / path, schema_only=True).schema
        if (schema.pandas_metadata or {}).get("index_columns") not in (["task"], ["__index_level_0__"]):
            suspect.fault("task", 'lacks its pandas index, so LeRobot would train on the prompts "0", "1"...', path)
        if list(tasks) != list(range(len(tasks))):
            suspect.fault("task", "is not in the order of task_index, so LeRobot would mix up the prompts", path)


def check_modality(suspect: Suspect) -> None:
    for problem in suspect.modality.problems(suspect.features) if suspect.modality else ():
        suspect.fault("modality", f"does not resolve: {problem}", MODALITY, remedy="Mend that entry", blocks=GROOTS)


def check_flags(suspect: Suspect) -> None:
    for episode in () if suspect.holds_discards else suspect:
        if episode.reason is not None:
            message = f"is discarded ({episode.reason}) but still in place, so trainers would use it"
            suspect.fault("flagged", message, None, episode.index, remedy="recorder export DIR --output OUT")


def check_strays(suspect: Suspect, unreadable: set[Path]) -> None:
    entries, root = suspect.entries.values(), suspect.root
    own = {entry.data for entry in entries} | {clip.path for entry in entries for clip in entry.videos.values()}
    own |= set(suspect.layout.list_files())
    for file in sorted(file for folder in _SCANNED for file in (root / folder).rglob("*") if not file.is_dir()):
        path = file.relative_to(root)
        if path in own:
            continue
        hidden = any(part.startswith(".") for part in path.parts)
        if path in unreadable:
            suspect.fault("damaged", "is cut short or damaged, and belongs to no listed episode", path)
        elif path.suffix == ".parquet" or (path.parts[0] == "data" and not suspect.is_v3 and not hidden):
            suspect.fault("stray", "belongs to no episode, but trainers would read it", path)
        elif path.suffix == ".mp4":
            suspect.fault("stray", "belongs to no episode, and trips LeRobot's editing", path, blocks=())
        else:
            suspect.warn("stray", "belongs to no episode", path)
    if any(path.is_file() for path in (root / _LEFTOVERS).glob("*/episode[-_]*/*")):
        suspect.warn("stray", "holds pictures of an episode that LeRobot did not save", _LEFTOVERS)


def check_scores(suspect: Suspect) -> None:
    for path in score_files(suspect.root):
        problem, unscored = fit_of_scores(suspect, path, suspect.listed)
        if problem:
            suspect.spoilt |= {path}
            remedy = f"Score the dataset again; or {REPAIR} sets the file aside"
            suspect.fault("scores", problem, path, remedy=remedy, blocks=(LEROBOT,))
        elif unscored:
            message = f"has no score for {unscored} frames, which RA-BC then gives full weight"
            suspect.warn("scores", message, path, remedy="Score the dataset again")
