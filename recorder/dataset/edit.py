"""Changes a dataset in place. Each change is one plan, so a crash leaves the old state or the new."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path

from recorder.dataset.clips import copy_file
from recorder.dataset.compose import Composer
from recorder.dataset.parts import Part, carry_picture_stats
from recorder.dataset.reader import Dataset
from recorder.dataset.scores import score_files
from recorder.dataset.shape import Progress, Tell, common_features, empty_info, require_whole_list
from recorder.dataset.untouched import count_untouched
from recorder.errors import DatasetError, InputError
from recorder.meta.info import DISCARDED, INFO, MODALITY, STATS, read_info
from recorder.meta.ledger import LEDGER, Record, read_ledger
from recorder.meta.summary import SUMMARY, Summary, read_summary
from recorder.meta.text import check_task
from recorder.writers.appender import DERIVED_BY_GROOT, add_to_ledger
from recorder.writers.plan import Plan, finish_plan
from recorder.writers.store import Store, open_store
from recorder.writers.workspace import Workspace


@dataclass(frozen=True)
class Place:
    index: int
    discarded: bool  # in the `discarded/` folder

    def __str__(self) -> str:
        return f"{DISCARDED}/{self.index}" if self.discarded else str(self.index)


@dataclass(frozen=True)
class Move:
    id: str
    before: Place
    after: Place


@contextmanager
def editing(root: str | os.PathLike[str], tell: Tell = lambda _: None) -> Iterator[Editor]:
    """Holds the dataset for editing. Raises BusyError while a recorder has it."""
    workspace = Workspace(root)
    if not workspace.plan.exists():
        read_info(workspace.root)
    if workspace.root.name == DISCARDED.name and (workspace.root.parent / INFO).exists():
        raise InputError(f"Edit discarded episodes through their dataset, {workspace.root.parent}.")
    with workspace.claim(), open_store(workspace, tell) as store:
        yield Editor(store, tell)


class Editor:
    """Episodes are named by id here."""

    def __init__(self, store: Store, tell: Tell) -> None:
        self._store, self._tell = store, cache(tell)  # each note once
        self._dataset: Dataset | None = None

    @property
    def dataset(self) -> Dataset:
        """As it is now."""
        if self._dataset is None:
            finish_plan(self._store.workspace)  # after a commit that failed half way
            self._dataset = Dataset(self._store.workspace.root)
        return self._dataset

    def apply(
        self,
        *,
        discard: Mapping[str, str] = {},
        restore: Iterable[str] = (),
        relabel: Mapping[str, str] = {},
        in_place: bool = False,
        progress: Progress | None = None,
    ) -> list[Move]:
        """Discards (each with its reason), restores and relabels, together. Restored episodes go to the end.

        With `in_place`, discarded ones stay and are flagged. Returns every episode whose number changed.
        """
        dataset, restore = self.dataset, list(dict.fromkeys(restore))
        parts = {episode.id: Part.of(episode) for episode in dataset.everything}
        for folder in (dataset, dataset.discarded):
            if folder is not None:
                require_whole_list(folder)
        if len(parts) < len(dataset.everything):
            twice = next(episode.id for episode in dataset if parts[episode.id].episode is not episode)
            raise DatasetError(f"{twice} is the id of an episode in both folders. Change it in one {LEDGER}.")
        if unknown := [name for name in (*discard, *restore, *relabel) if name not in parts]:
            raise InputError(f"{dataset.root} has no episode {unknown[0]}.")
        for name, task in relabel.items():
            parts[name].task = check_task(task)
        for name, reason in (dict.fromkeys(restore) | dict(discard)).items():
            parts[name].record.reason = reason
        leaving = [] if in_place else [name for name in discard if parts[name].episode.dataset is dataset]
        coming = [name for name in restore if name not in discard and parts[name].episode.dataset is not dataset]
        moving = {*leaving, *coming}
        main = [parts[e.id] for e in dataset if e.id not in moving] + [parts[name] for name in coming]
        pile = [parts[e.id] for e in dataset.discarded or () if e.id not in moving] + [parts[name] for name in leaving]
        touched = {parts[name].episode.dataset is dataset for name in (*discard, *restore, *relabel)}
        carry_picture_stats(list(parts.values()))
        changed = main if moving or True in touched else None, pile if moving or False in touched else None
        self._rewrite(*changed, progress, keep_start=True)
        after = {part.record.id: Place(n, each is pile) for each in (main, pile) for n, part in enumerate(each)}
        before = {name: Place(part.episode.index, part.episode.dataset is not dataset) for name, part in parts.items()}
        return [Move(name, before[name], after[name]) for name in parts if before[name] != after[name]]

    def amend(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Replaces fields of episodes' records, such as `labels`. It touches nothing but the ledgers."""
        with self.plan() as plan:
            self.stage_amendments(plan, changes)

    def stage_amendments(self, plan: Plan, changes: Mapping[str, Mapping[str, object]]) -> None:
        if unknown := changes.keys() - {episode.id for episode in self.dataset.everything}:
            raise InputError(f"{self.dataset.root} has no episode {min(unknown)}.")
        for dataset in (self.dataset, self.dataset.discarded):
            if dataset is None or not any(episode.id in changes for episode in dataset):
                continue
            written = read_ledger(dataset.root)
            records = (Record.model_validate(dict(e.record) | dict(changes.get(e.id, {}))) for e in dataset)
            add_to_ledger(plan, dataset.root, (r for r in records if r != written.get(r.episode_index)))

    def rewrite(
        self, main: Sequence[Part] | None, pile: Sequence[Part] | None, progress: Progress | None = None
    ) -> None:
        """Makes the dataset, and its `discarded/` folder, hold exactly these. None leaves one as it is."""
        self._rewrite(main, pile, progress, keep_start=False)

    def rebuild(self, readable: Dataset, parts: Sequence[Part], aside: Mapping[Path, Path], progress: Progress) -> None:
        """Rewrites a dataset that may not open, from the part of it that is `readable`.

        `aside` gives files that move, as they are now, to other places under the root.
        """
        self._dataset = readable
        self._rewrite(parts, None, progress, keep_start=False, aside=aside)

    def _rewrite(
        self,
        main: Sequence[Part] | None,
        pile: Sequence[Part] | None,
        progress: Progress | None,
        keep_start: bool,
        aside: Mapping[Path, Path] = {},
    ) -> None:
        dataset, total, done = self.dataset, len(main or ()) + len(pile or ()), count(1)

        def step() -> None:
            if progress:
                progress(next(done), total)

        earlier = {}
        with self.plan() as plan:
            for path, place in aside.items():
                copy_file(dataset.file(path), staged := plan.new_file(), link=True)
                plan.put(dataset.root / place, staged)
                plan.delete(dataset.root / path)
            old_pile = dataset.discarded
            for root, old, parts in ((dataset.root / DISCARDED, old_pile, pile), (dataset.root, dataset, main)):
                if parts or (parts is not None and old is dataset):
                    earlier[root] = self._compose(plan, root, old, parts, step, keep_start)
                elif parts is not None and old is not None:
                    for path in (*own_files(old), MODALITY, INFO):
                        plan.delete(root / path)
        self._store.earlier_summaries = earlier
        for folder in (DISCARDED, "data", "videos", "scores", "meta/episodes"):
            _remove_empty_folders(dataset.root / folder)

    @contextmanager
    def plan(self) -> Iterator[Plan]:
        """Committed at the end of the block, unless that raises."""
        try:
            with closing(Plan(self._store.workspace)) as plan:
                yield plan
                plan.commit()
        finally:
            self._store.forget()
            if self._dataset is not None:
                self._dataset.close()
            self._dataset = None

    def _compose(
        self,
        plan: Plan,
        root: Path,
        old: Dataset | None,
        parts: Sequence[Part],
        step: Callable[[], None],
        keep_start: bool,
    ) -> bytes:
        """Returns the old summary, if the episodes that it covers all stay as they are."""
        like = self.dataset if old is None else old
        sources = list(dict.fromkeys([like, *(part.episode.dataset for part in parts)]))
        features = common_features([source for source in sources if len(source)] or sources, self._tell)
        info = empty_info(like.info, features, like.info.codebase_version, self._tell)
        # A task that was just relabelled away was a mistake, and should not linger in the list.
        gone = {task for part in parts if part.task is not None for task in part.episode.tasks[:1]}
        gone -= {task for part in parts if part.task is None for task in part.episode.tasks}
        tasks = [text for _, text in sorted(like.tasks.items()) if text not in gone]
        composer = Composer(plan, root, info, all_discarded=root != self._store.workspace.root, link=True)
        summary, kept = b"", 0
        if old is not None:
            summary = read_summary(root) if keep_start else b""
            if Summary.unpack(summary, old.info):  # then no other tool has written since we did
                kept = count_untouched(old, parts, info, tasks)
                kept *= composer.keep(parts[:kept], (summary, self._store.earlier_summaries.get(root, b"")))
            for path in own_files(old, kept):
                plan.delete(root / path)
        composer.write(parts, like.modality, tasks, step)
        return summary if kept == len(like) else b""


def own_files(dataset: Dataset, first: int = 0) -> list[Path]:
    """Those that a rewrite replaces, when it leaves the episodes before `first` alone."""
    files = [path for episode in dataset.episodes[first:] for path in episode.entry.files]
    files += [*dataset.layout.list_files(), *score_files(dataset.root), STATS, LEDGER, SUMMARY, DERIVED_BY_GROOT]
    return list(dict.fromkeys(files))


def _remove_empty_folders(top: Path) -> None:
    for folder, _, _ in () if top.is_symlink() else os.walk(top, topdown=False):
        with suppress(OSError):
            Path(folder).rmdir()
