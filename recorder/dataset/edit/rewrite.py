"""Stages the new files of an edit, for a dataset and its `discarded/` folder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from recorder.dataset.compose.composer import Composer
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.features import MASKS
from recorder.dataset.compose.other_files import may_name_episodes, other_files
from recorder.dataset.compose.raw_files import move_raw_files, unowned_raw_files
from recorder.dataset.compose.splits import carried_splits
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.compose.video_integrity import videos_with_unlisted_frames
from recorder.dataset.read.dataset import Dataset
from recorder.dataset.read.scores import stale_scores
from recorder.errors import DatasetError
from recorder.meta.format.info import DISCARDED, INFO, MODALITY, STATS, Info
from recorder.meta.format.score_files import score_files
from recorder.meta.format.subtask_entries import PROPORTIONS
from recorder.meta.format.summary import SUMMARY, Summary, episode_hashes, read_summary
from recorder.meta.ledger.discards import DISCARDS, discards_bytes, read_discards
from recorder.meta.ledger.records import LEDGER, RAW
from recorder.text import Progress, Tell
from recorder.writers.adoption import (
    STRAYS,
    place_for_stray,
    set_outdated_aside,
    set_scores_aside,
    set_strays_aside,
    unlisted_files,
)
from recorder.writers.appender import DERIVED_BY_GROOT
from recorder.writers.store import Store
from recorder.writers.workspace.plan import Plan


class Rewrite:
    def __init__(self, store: Store, plan: Plan, dataset: Dataset, tell: Tell, target: TargetFeatures | None) -> None:
        """With a `target`, every episode is written anew. Without, the unchanged episodes at the start stay."""
        self._store, self._plan, self._dataset, self._tell, self._target = store, plan, dataset, tell, target

    def stage(
        self, main: Sequence[EpisodeCopy] | None, discarded: Sequence[EpisodeCopy] | None, progress: Progress
    ) -> dict[Path, bytes]:
        """None leaves that folder as it is. Returns the store's new `earlier_summaries`."""
        dataset, total, done = self._dataset, len(main or ()) + len(discarded or ()), count(1)
        _require_masks_stay(dataset, main or ())
        self._tell_of_other_files(main or ())
        earlier = {}
        folders = (dataset.root / DISCARDED, dataset.discarded, discarded), (dataset.root, dataset, main)
        for root, old, copies in folders:
            if copies is None:
                continue
            if root.exists() and not root.is_dir():
                raise DatasetError(f"{root} is a file, where a folder is needed. Rename it.")
            if old is not None:
                self._set_aside(old)
            move_raw_files(self._plan, root, copies, self._tell)
            if copies or old is dataset:
                earlier[root] = self._compose(root, old, copies, lambda: progress(next(done), total))
            elif old is not None:
                for path in (*own_files(old), MODALITY, INFO):
                    self._plan.delete(root / path)
        self._note_discards([*(main or ()), *(discarded or ())])
        return earlier

    def _note_discards(self, copies: Sequence[EpisodeCopy]) -> None:
        root, judged = self._dataset.root, [copy.record for copy in copies if "verdict" in copy.record.edited]
        if discards := discards_bytes([read_discards(root)], judged):
            self._plan.write(root / DISCARDS, discards)
        elif (root / DISCARDS).exists():
            self._plan.delete(root / DISCARDS)

    def _set_aside(self, old: Dataset) -> None:
        """Moves to `.strays/` what the edit would otherwise destroy, or attach to the wrong episode."""
        plan, root, tell = self._plan, old.root, self._tell
        set_scores_aside(plan, root, stale_scores(old), tell)
        set_outdated_aside(plan, root, old.reconciled, tell)
        strays = unlisted_files(old.layout, [episode.entry for episode in old.stored])
        strays += unowned_raw_files(old, (episode.record for episode in old))
        set_strays_aside(plan, root, [name for name in strays if not plan.touches(root / name)], tell)
        for name in (name for name in videos_with_unlisted_frames(old) if not plan.touches(root / name)):
            plan.keep_copy(old.file(name), place_for_stray(root, name))
            old.damaged_files = {*old.damaged_files, name}
            tell(f"{name} also holds frames of no listed episode. It is kept as it was in {root / STRAYS}.")

    def _tell_of_other_files(self, copies: Sequence[EpisodeCopy]) -> None:
        dataset = self._dataset
        if any(copy.episode is not episode for copy, episode in zip(copies, dataset, strict=False)):
            for name in (name for name in other_files(dataset) if may_name_episodes(dataset, name)):
                self._tell(
                    f"{name} belongs to another tool. If it names episodes by number, correct it: the numbers changed."
                )

    def _compose(
        self, root: Path, old: Dataset | None, copies: Sequence[EpisodeCopy], step: Callable[[], None]
    ) -> bytes:
        """Returns the old summary if all the old episodes stay as they are."""
        like = self._dataset if old is None else old
        sources = list(dict.fromkeys([like, *(copy.episode.dataset for copy in copies)]))
        target = self._target or TargetFeatures.for_edit(sources, self._tell)
        info = target.empty_info(like.info)
        info.splits = carried_splits(like, copies, _refuse)
        # A task that was just relabelled away was a mistake, and should not stay in the list.
        gone = {task for copy in copies if copy.task is not None for task in copy.episode.tasks[:1]}
        gone -= {task for copy in copies if copy.task is None for task in copy.episode.tasks}
        tasks = [text for _, text in sorted(like.tasks.items()) if text not in gone]
        composer = Composer(self._plan, root, target, info, link=True, all_discarded=root != self._store.workspace.root)
        summary, kept = b"", 0
        if old is not None:
            summary = b"" if self._target or old.stored is not old else read_summary(root)
            hashes = episode_hashes(root, [episode.entry for episode in old])
            is_alike = not self._target and old.stored is old and _keeps_its_form(old, info, tasks)
            if Summary.unpack(summary, old.info, hashes):  # so no other tool has written since we did
                untouched = copies[: _count_untouched(old, copies) if is_alike else 0]
                kept = composer.keep(untouched, (summary, self._store.earlier_summaries.get(root, b"")))
            if is_alike and any(copy.episode.dataset is old for copy in copies[kept:]):
                composer.renumber_from(old)
            for path in own_files(old.stored, kept):
                self._plan.delete(root / path)
        composer.write(copies, tasks, step)
        return summary if kept == len(like) else b""


def _keeps_its_form(old: Dataset, info: Info, tasks: list[str]) -> bool:
    form = {"features", "data_path", "video_path", "chunks_size"}
    is_same = old.info.model_dump(include=form) == info.model_dump(include=form)
    return is_same and old.tasks == dict(enumerate(dict.fromkeys(tasks)))


def _count_untouched(old: Dataset, copies: Sequence[EpisodeCopy]) -> int:
    """How many of the first episodes are in `old` already, exactly as they would be written."""
    if _only_appends(old, copies):
        return len(old)
    users = Counter(path for episode in old for path in episode.entry.files)
    for number, (copy, episode) in enumerate(zip(copies, old, strict=False)):
        is_own = old.layout.has_own_files(episode.entry) and all(users[path] == 1 for path in episode.entry.files)
        if not (is_own and copy.episode is episode and episode.index == number and copy.is_unchanged):
            return number
    return min(len(copies), len(old))


def _only_appends(old: Dataset, copies: Sequence[EpisodeCopy]) -> bool:
    """Then even shared files can stay, if the names that follow the last episode's are free."""
    pairs = enumerate(zip(copies, old, strict=False))
    if len(copies) <= len(old) or old.damaged_files:
        return False
    if not all(copy.episode is episode and episode.index == n and copy.is_unchanged for n, (copy, episode) in pairs):
        return False
    kinds = zip(*(map(str, episode.entry.files) for episode in old), strict=True)
    return all(names[-1] == max(names, key=lambda name: (len(name), name)) for names in kinds)


def _refuse(why: str) -> None:
    raise DatasetError(why)


def _require_masks_stay(dataset: Dataset, copies: Sequence[EpisodeCopy]) -> None:
    moved = any(copy.episode.dataset is not dataset or copy.episode.index != n for n, copy in enumerate(copies))
    if moved and getattr(dataset.info, MASKS, None):
        raise DatasetError(
            f"{dataset.root} has GR00T's masks, which cannot be renumbered along with their episodes. "
            f"Remove `{MASKS}` from {INFO} to edit it without the masks."
        )


def own_files(dataset: Dataset, first: int = 0) -> list[Path]:
    """The files that a rewrite replaces, if it keeps the episodes before `first`."""
    files = [path for episode in dataset.episodes[first:] for path in episode.entry.files]
    files += [*dataset.layout.list_files(), *score_files(dataset.root), STATS, LEDGER, SUMMARY, DERIVED_BY_GROOT]
    return list(dict.fromkeys([*files, *PROPORTIONS.values()]))


def remove_empty_folders(root: Path) -> None:
    for top in (root / name for name in (DISCARDED, RAW, "data", "videos", "scores", "meta/episodes")):
        for folder, _, _ in () if top.is_symlink() else os.walk(top, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
