"""The check that every writer passes, since another tool may have changed the dataset after us."""

from __future__ import annotations

import os
import secrets
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.content import read_contents, video_signatures
from recorder.meta.info import INFO
from recorder.meta.layout import Entry, Layout
from recorder.meta.ledger import HEADER, LEDGER, UNMATCHED, Record, read_unmatched
from recorder.meta.reconcile import Reconciled, with_content
from recorder.meta.score_files import score_files
from recorder.text import counted
from recorder.writers.plan import Plan

STRAYS = Path(".strays")
Tell = Callable[[str], None]


def inspect(layout: Layout, entries: Sequence[Entry], *, rows_are_known: bool = False) -> list[Path]:
    """Refuses a dataset whose lists do not account for its rows. Returns the files that belong to no episode.

    Such rows may be all there is of a take, and LeRobot, which reads by position, would pair them with another's
    pictures. `rows_are_known` says that no listed file has changed since we wrote the dataset.
    """
    root, total = layout.root, layout.info.total_episodes
    if layout.SHARES_FILES:
        if len(entries) != total:
            raise needs_repair(root, f"{root / INFO} counts {total} episodes, and lists {len(entries)}")
        layout.last_episode()  # raises if the list goes on past the total
    listed = Counter[Path]()
    for entry in entries:
        listed[entry.data] += entry.length
    for name, rows in () if rows_are_known else listed.items():
        if (stored := _count_rows(root / name)) is not None and stored != rows:
            raise needs_repair(root, f"{root / name} has {stored} rows, but its episodes are listed with {rows}")
    strays = unlisted_files(layout, entries)
    following = max((entry.index for entry in entries), default=-1) + 1
    for name in strays:
        if name.suffix == ".parquet" and _holds_episode(root / name, following):
            raise needs_repair(root, f"{root / name} holds an episode {following} that is not listed")
    return strays


def require_appendable(layout: Layout, entries: Sequence[Entry]) -> None:
    """New rows are numbered on from the totals. An edit numbers all rows afresh, and needs none of this."""
    is_gapless, rows = len(entries) == layout.info.total_episodes, sum(entry.length for entry in entries)
    if rows > layout.info.total_frames or (is_gapless and rows < layout.info.total_frames):
        problem = f"{layout.root / INFO} counts {layout.info.total_frames} frames, but the episodes have {rows}"
        raise needs_repair(layout.root, problem)
    layout.last_episode()  # raises if the list does not end at the total


def needs_repair(root: Path, problem: str, remedy: str = "Another program left it so. Run") -> DatasetError:
    return DatasetError(f"{problem}. {remedy}: recorder check {shlex.quote(str(root))} --repair")


def identified(layout: Layout, entries: Sequence[Entry], records: Sequence[Record]) -> list[Record]:
    """The records, each with its episode's content as it is now."""
    unread = [entry for entry, record in zip(entries, records, strict=True) if record.content is None]
    contents = read_contents(layout, unread)
    pairs = zip(entries, records, strict=True)
    return [with_current_videos(layout, e, r) if r.content else with_content(r, next(contents)) for e, r in pairs]


def with_current_videos(layout: Layout, entry: Entry, record: Record) -> Record:
    """Without the picture statistics of videos that have been replaced."""
    if record.content is None or (videos := video_signatures(layout, entry)).items() <= record.content.videos.items():
        return record
    return with_content(record, record.content.model_copy(update={"videos": videos}))


def stage_ledger(plan: Plan, root: Path, records: Iterable[Record], afresh: bool = False) -> None:
    lines = b"".join(record.line() for record in records)
    if afresh or not (root / LEDGER).exists():
        plan.write(root / LEDGER, HEADER + lines)
    elif lines:
        plan.append(root / LEDGER, lines)


def set_outdated_aside(plan: Plan, root: Path, reconciled: Reconciled, tell: Tell) -> None:
    """What we kept about episodes that are gone or have moved."""
    known = {record.line() for record in read_unmatched(root)} if reconciled.unmatched else set()
    if lines := [line for record in reconciled.unmatched if (line := record.line()) not in known]:
        plan.append(root / UNMATCHED, b"".join(lines))
        tell(
            f"The ledger no longer fits {counted(len(lines), 'episode')} (gone, damaged or cut by another tool). "
            f"The ids and labels from before are kept in {root / UNMATCHED}."
        )
    set_scores_aside(plan, root, score_files(root) if reconciled.moved else [], tell)


def set_scores_aside(plan: Plan, root: Path, names: Iterable[Path], tell: Tell) -> None:
    """But for those that the plan replaces."""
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


def _count_rows(path: Path) -> int | None:
    """None if it cannot be read, which whoever needs its rows reports."""
    with suppress(pa.ArrowException, OSError):
        return int(pq.read_metadata(path).num_rows) if path.is_file() else None
    return None


def _holds_episode(path: Path, number: int) -> bool:
    with suppress(pa.ArrowException, OSError, KeyError), pq.ParquetFile(path) as file:
        return number in file.read(["episode_index"])["episode_index"].unique().to_pylist()
    return False


def unlisted_files(layout: Layout, entries: Sequence[Entry]) -> list[Path]:
    """Those that a trainer would read, or a new episode overwrite."""
    root, found = str(layout.root), set[str]()
    for top, suffix in (("data", ".parquet"), ("videos", ".mp4")):
        for folder, _, names in os.walk(f"{root}/{top}"):
            found.update(f"{folder[len(root) + 1 :]}/{name}" for name in names if name.endswith(suffix))
    found -= {str(path) for entry in entries for path in entry.files}
    cameras = layout.info.videos.keys()  # the videos of a camera that someone has undeclared harm nobody
    files = (name for name in map(Path, sorted(found)) if name.suffix != ".mp4" or cameras & {*name.parts})
    return [name for name in files if (layout.root / name).is_file()]
