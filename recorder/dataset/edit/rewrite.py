"""Stages the files with which an edit replaces those of a dataset and of its `discarded/` folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from recorder.dataset.compose.composer import Composer
from recorder.dataset.compose.features import MASKS, Progress, Tell, common_features, empty_info
from recorder.dataset.compose.other_files import may_name_episodes, other_files
from recorder.dataset.compose.parts import EpisodeCopy
from recorder.dataset.compose.splits import carried_splits
from recorder.dataset.compose.video_integrity import videos_with_unlisted_frames
from recorder.dataset.edit.untouched import count_untouched
from recorder.dataset.read.dataset import Dataset
from recorder.dataset.read.scores import stale_scores
from recorder.errors import DatasetError
from recorder.meta.format.info import DISCARDED, INFO, MODALITY, STATS
from recorder.meta.format.score_files import score_files
from recorder.meta.format.subtask_entries import PROPORTIONS
from recorder.meta.format.summary import SUMMARY, Summary, episode_marks, read_summary
from recorder.meta.ledger.discards import DISCARDS, discards_bytes, read_discards
from recorder.meta.ledger.records import LEDGER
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
    def __init__(self, store: Store, plan: Plan, dataset: Dataset, tell: Tell, keep_start: bool) -> None:
        """With `keep_start`, the episodes before the first changed one are left alone where they can be."""
        self._store, self._plan, self._dataset, self._tell, self._keep_start = store, plan, dataset, tell, keep_start

    def move(self, name: Path, place: Path) -> None:
        """Both are relative to the root."""
        self._plan.keep_copy(self._dataset.file(name), self._dataset.root / place)
        self._plan.delete(self._dataset.root / name)

    def stage(
        self, main: Sequence[EpisodeCopy] | None, pile: Sequence[EpisodeCopy] | None, progress: Progress | None
    ) -> dict[Path, bytes]:
        """None leaves a folder as it is. Returns what is to become the store's `earlier_summaries`."""
        dataset, total, done = self._dataset, len(main or ()) + len(pile or ()), count(1)

        def step() -> None:
            if progress:
                progress(next(done), total)

        _require_masks_stay(dataset, main or ())
        self._tell_of_other_files(main or ())
        earlier = {}
        for root, old, parts in ((dataset.root / DISCARDED, dataset.discarded, pile), (dataset.root, dataset, main)):
            if parts is None:
                continue
            if root.exists() and not root.is_dir():
                raise DatasetError(f"{root} is a file, where a folder is needed. Rename it.")
            if old is not None:
                self._set_aside(old)
            if parts or old is dataset:
                earlier[root] = self._compose(root, old, parts, step)
            elif old is not None:
                for path in (*own_files(old), MODALITY, INFO):
                    self._plan.delete(root / path)
        self._note_discards([*(main or ()), *(pile or ())])
        return earlier

    def _note_discards(self, parts: Sequence[EpisodeCopy]) -> None:
        root, judged = self._dataset.root, [part.record for part in parts if "verdict" in part.record.edited]
        if discards := discards_bytes([read_discards(root)], judged):
            self._plan.write(root / DISCARDS, discards)
        elif (root / DISCARDS).exists():
            self._plan.delete(root / DISCARDS)

    def _set_aside(self, old: Dataset) -> None:
        """What the edit would otherwise destroy, or attach to another episode."""
        plan, root, tell = self._plan, old.root, self._tell
        set_scores_aside(plan, root, stale_scores(old), tell)
        set_outdated_aside(plan, root, old.reconciled, tell)
        strays = unlisted_files(old.layout, [episode.entry for episode in old])
        set_strays_aside(plan, root, [name for name in strays if not plan.touches(root / name)], tell)
        for name in (name for name in videos_with_unlisted_frames(old) if not plan.touches(root / name)):
            plan.keep_copy(old.file(name), place_for_stray(root, name))
            old.spoilt = {*old.spoilt, name}
            tell(f"{name} also holds frames of no listed episode. It is kept as it was in {root / STRAYS}.")

    def _tell_of_other_files(self, parts: Sequence[EpisodeCopy]) -> None:
        dataset = self._dataset
        if any(part.episode is not episode for part, episode in zip(parts, dataset, strict=False)):
            for name in (name for name in other_files(dataset) if may_name_episodes(dataset, name)):
                self._tell(f"{name} is another tool's. If it names episodes by number, correct it: they have moved.")

    def _compose(
        self, root: Path, old: Dataset | None, parts: Sequence[EpisodeCopy], step: Callable[[], None]
    ) -> bytes:
        """Returns the old summary, if the episodes that it covers all stay as they are."""
        like = self._dataset if old is None else old
        sources = list(dict.fromkeys([like, *(part.episode.dataset for part in parts)]))
        features = common_features([source for source in sources if len(source)] or sources, self._tell)
        info = empty_info(like.info, features, like.info.codebase_version, self._tell)
        info.splits = carried_splits(like, parts, _refuse)
        # A task that was just relabelled away was a mistake, and should not linger in the list.
        gone = {task for part in parts if part.task is not None for task in part.episode.tasks[:1]}
        gone -= {task for part in parts if part.task is None for task in part.episode.tasks}
        tasks = [text for _, text in sorted(like.tasks.items()) if text not in gone]
        composer = Composer(self._plan, root, info, all_discarded=root != self._store.workspace.root, link=True)
        summary, kept = b"", 0
        if old is not None:
            summary = read_summary(root) if self._keep_start else b""
            marks = episode_marks(root, [episode.entry for episode in old])
            if Summary.unpack(summary, old.info, marks):  # then no other tool has written since we did
                kept = count_untouched(old, parts, info, tasks)
                kept *= composer.keep(parts[:kept], (summary, self._store.earlier_summaries.get(root, b"")))
            for path in own_files(old, kept):
                self._plan.delete(root / path)
        composer.write(parts, like.modality, tasks, step)
        return summary if kept == len(like) else b""


def _refuse(why: str) -> None:
    raise DatasetError(why)


def _require_masks_stay(dataset: Dataset, parts: Sequence[EpisodeCopy]) -> None:
    moved = any(part.episode.dataset is not dataset or part.episode.index != n for n, part in enumerate(parts))
    if moved and getattr(dataset.info, MASKS, None):
        raise DatasetError(
            f"{dataset.root} has GR00T's masks, which would stay behind when their episodes are renumbered. "
            f"Remove `{MASKS}` from {INFO} to do without them."
        )


def own_files(dataset: Dataset, first: int = 0) -> list[Path]:
    """Those that a rewrite replaces, when it leaves the episodes before `first` alone."""
    files = [path for episode in dataset.episodes[first:] for path in episode.entry.files]
    files += [*dataset.layout.list_files(), *score_files(dataset.root), STATS, LEDGER, SUMMARY, DERIVED_BY_GROOT]
    return list(dict.fromkeys([*files, *PROPORTIONS.values()]))


def remove_empty_folders(root: Path) -> None:
    for top in (root / name for name in (DISCARDED, "data", "videos", "scores", "meta/episodes")):
        for folder, _, _ in () if top.is_symlink() else os.walk(top, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
