"""Checks a dataset before any writer changes it, because another tool may have modified it since our last commit."""

from __future__ import annotations

import os
import secrets
import shlex
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.format.info import INFO
from recorder.meta.format.layouts.base import Entry, Layout
from recorder.meta.format.score_files import score_files
from recorder.meta.format.summary import Summary, episode_hashes, read_summary
from recorder.meta.ledger.content import read_contents, video_signatures
from recorder.meta.ledger.reconcile import Reconciled, with_content
from recorder.meta.ledger.records import HEADER, LEDGER, UNMATCHED, Record, read_unmatched
from recorder.text import Tell, counted
from recorder.writers.workspace.plan import Plan

STRAYS = Path(".strays")


def inspect(layout: Layout, entries: Sequence[Entry], reconciled: Reconciled | None) -> list[Path]:
    """Raises if the episode list does not match the stored rows and frames. Returns the files that no episode uses.

    Unlisted rows may be the only copy of a take. LeRobot reads by position, and would pair them with another take's
    images. `reconciled` may be None if no listed file has changed since we wrote the dataset.
    """
    root, total = layout.root, layout.info.total_episodes
    if layout.SHARES_FILES:
        if len(entries) != total:
            raise needs_repair(root, f"{root / INFO} counts {total} episodes, and lists {len(entries)}")
        layout.last_episode()  # raises if the list goes on past the total
    _require_separate_clips(layout, entries)
    if reconciled:
        _require_own_rows(layout, entries)
        _require_own_videos(layout, reconciled)
    strays = unlisted_files(layout, entries)
    following = max((entry.index for entry in entries), default=-1) + 1
    for name in strays:
        if name.suffix == ".parquet" and following in (_rows_by_episode(root / name) or ()):
            raise needs_repair(root, f"{root / name} holds an episode {following} that is not listed")
    return strays


def unless_as_written(layout: Layout, found: Reconciled) -> Reconciled | None:
    """For `inspect`. None if the listed files are the ones that our last commit left."""
    if any(clip.start_s for entry in found.entries for clip in entry.videos.values()):
        return found  # the list can give an episode other frames of a shared video, and change no file
    summary = Summary.unpack(read_summary(layout.root), layout.info, episode_hashes(layout.root, found.entries))
    return None if summary and not found.moved and not found.unmatched else found


def require_appendable(layout: Layout, entries: Sequence[Entry]) -> None:
    """New rows are numbered from the totals in `info.json`, so those must be right. Edits skip this check."""
    is_gapless, rows = len(entries) == layout.info.total_episodes, sum(entry.length for entry in entries)
    if rows > layout.info.total_frames or (is_gapless and rows < layout.info.total_frames):
        problem = f"{layout.root / INFO} counts {layout.info.total_frames} frames, but the episodes have {rows}"
        raise needs_repair(layout.root, problem)
    layout.last_episode()  # raises if the list does not end at the total


def needs_repair(root: Path, problem: str, remedy: str = "Another program caused this. Run") -> DatasetError:
    return DatasetError(f"{problem}. {remedy}: recorder check {shlex.quote(str(root))} --repair")


def with_current_content(layout: Layout, found: Reconciled) -> list[Record]:
    """The records in `found`, each updated with the current content of its episode."""
    pairs = list(zip(found.entries, found.records, strict=True))
    contents = read_contents(layout, [entry for entry, record in pairs if record.content is None])
    return [
        with_current_videos(layout, entry, record, found.videos)
        if record.content
        else with_content(record, next(contents))
        for entry, record in pairs
    ]


def with_current_videos(layout: Layout, entry: Entry, record: Record, known: Container[str] = ()) -> Record:
    """The record with its current video signatures. A replaced video loses its image statistics."""
    if record.content is None or (videos := video_signatures(layout, entry)).items() <= record.content.videos.items():
        return record
    return with_content(record, record.content.model_copy(update={"videos": videos}), known)


def stage_ledger(plan: Plan, root: Path, records: Iterable[Record], replace: bool = False) -> None:
    lines = (record.line() for record in records)
    if replace or not (root / LEDGER).exists():
        plan.write(root / LEDGER, chain([HEADER], lines))
    elif joined := b"".join(lines):
        plan.append(root / LEDGER, joined)


def set_outdated_aside(plan: Plan, root: Path, reconciled: Reconciled, tell: Tell) -> None:
    """Sets aside the ledger records and scores of episodes that were deleted or renumbered."""
    known = {record.line() for record in read_unmatched(root)} if reconciled.unmatched else set()
    if lines := [line for record in reconciled.unmatched if (line := record.line()) not in known]:
        plan.append(root / UNMATCHED, b"".join(lines))
        tell(
            f"The ledger no longer fits {counted(len(lines), 'episode')} (gone, damaged or cut by another tool). "
            f"The ids and labels from before are kept in {root / UNMATCHED}."
        )
        if raw := [record.raw_file for record in reconciled.unmatched if os.path.lexists(root / record.raw_file)]:
            tell(f"That leaves {counted(len(raw), 'raw file')} unused, such as {root / raw[0]}. None is deleted.")
    set_scores_aside(plan, root, score_files(root) if reconciled.moved else [], tell)


def set_scores_aside(plan: Plan, root: Path, names: Iterable[Path], tell: Tell) -> None:
    """Moves score files to `.strays/`, unless the plan replaces them."""
    for name in (name for name in names if not plan.touches(root / name)):
        _set_aside(plan, root, name)
        tell(f"{name} is out of date, so it moves to {root / STRAYS}. Score the dataset again.")


def set_strays_aside(plan: Plan, root: Path, strays: Sequence[Path], tell: Tell) -> None:
    for name in strays:
        _set_aside(plan, root, name)
    if strays:
        others = f" and {counted(len(strays) - 1, 'more file')}" if len(strays) > 1 else ""
        tell(f"Moving {strays[0]}{others} to {root / STRAYS}: no listed episode uses them.")


def _set_aside(plan: Plan, root: Path, name: Path) -> None:
    if not (root / name).is_symlink():
        plan.keep_copy(root / name, place_for_stray(root, name))
    plan.delete(root / name)


def place_for_stray(root: Path, path: Path) -> Path:
    return root / STRAYS / f"{path}.{secrets.token_hex(3)}"


def _require_separate_clips(layout: Layout, entries: Sequence[Entry]) -> None:
    for key in layout.info.videos if layout.SHARES_FILES else ():
        clips = sorted(
            (str(e.videos[key].path), e.videos[key].start_s * layout.info.fps, e.length, e.index) for e in entries
        )
        for (name, start, length, one), (next_name, next_start, _, two) in pairwise(clips):
            if name == next_name and next_start < start + length - 0.5 and (layout.root / name).exists():
                raise needs_repair(layout.root, f"Episodes {one} and {two} are listed with the same frames of {name}")


def _require_own_rows(layout: Layout, entries: Sequence[Entry]) -> None:
    """Each data file must hold the rows of its listed episodes. An unreadable file is reported when it is used."""
    files: dict[Path, dict[int, int]] = defaultdict(dict)
    for entry in entries:
        files[entry.data][entry.index] = entry.length
    misplaced: dict[Path, dict[int, int]] = {}
    for name, listed in files.items():
        if (stored := _rows_by_episode(layout.root / name)) is None or stored == listed:
            continue
        if sum(stored.values()) != sum(listed.values()):
            rows = f"{sum(stored.values())} rows, but its episodes are listed with {sum(listed.values())}"
            raise needs_repair(layout.root, f"{layout.root / name} has {rows}")
        misplaced[name] = stored
    # A wrong episode number alone is rewritten later. If its episode's own file is also wrong, files were swapped.
    suspected = {number for name in misplaced for number in files[name]}
    for name, stored in misplaced.items():
        if others := sorted((stored.keys() - files[name].keys()) & suspected):
            raise needs_repair(layout.root, f"{layout.root / name} holds the rows of episode {others[0]}")


def _require_own_videos(layout: Layout, found: Reconciled) -> None:
    for entry, record in zip(found.entries, found.records, strict=True):
        if record.content is None:
            continue
        for key, now in video_signatures(layout, entry).items():
            if now in found.videos and record.content.videos.get(key, now) != now:
                problem = f"Episode {entry.index} is listed with another take's images, in {entry.videos[key].path}"
                raise needs_repair(layout.root, problem)


def _rows_by_episode(path: Path) -> dict[int, int] | None:
    """Row counts by episode index, or under -1 if the indices are unusable. None if the file is unreadable."""
    with suppress(pa.ArrowException, OSError), pq.ParquetFile(path if path.is_file() else os.devnull) as file:
        with suppress(pa.ArrowException, KeyError, TypeError, ValueError):
            counts = file.read(["episode_index"], use_threads=False)["episode_index"].value_counts().to_pylist()
            return {int(each["values"]): each["counts"] for each in counts}
        return {-1: file.metadata.num_rows}
    return None


def unlisted_files(layout: Layout, entries: Sequence[Entry], new_cameras: Iterable[str] = ()) -> list[Path]:
    """Data and video files that no episode lists. A trainer would read them, or a new episode overwrite them."""
    root, found = str(layout.root), set[str]()
    for top, suffix in (("data", ".parquet"), ("videos", ".mp4")):
        for folder, _, names in os.walk(f"{root}/{top}"):
            found.update(f"{folder[len(root) + 1 :]}/{name}" for name in names if name.endswith(suffix))
    found.difference_update(str(path) for entry in entries for path in entry.files)
    cameras = {*layout.info.videos, *new_cameras}  # videos of a camera that is not in `info.json` do no harm
    files = (name for name in map(Path, sorted(found)) if name.suffix != ".mp4" or cameras & {*name.parts})
    return [name for name in files if (layout.root / name).is_file()]
