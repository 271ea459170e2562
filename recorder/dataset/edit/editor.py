"""Changes a dataset in place. Each change is one plan, so a crash leaves the old state or the new."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from recorder.dataset.compose.features import Progress, Tell
from recorder.dataset.compose.parts import EpisodeCopy, carry_picture_stats
from recorder.dataset.edit.rewrite import Rewrite, remove_empty_folders
from recorder.dataset.read.dataset import Dataset
from recorder.dataset.read.folder import holds_discards
from recorder.errors import DatasetError, InputError
from recorder.meta.format.info import DISCARDED, read_info
from recorder.meta.ledger.pending import MOVES, PENDING, Moves, read_moves
from recorder.meta.ledger.records import LEDGER, read_ledger
from recorder.meta.text_checks import check_task
from recorder.writers.adoption import identified, inspect, set_outdated_aside, stage_ledger
from recorder.writers.store import Store, open_store
from recorder.writers.workspace.plan import Plan, finish_plan
from recorder.writers.workspace.workspace import Workspace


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
    """Holds the dataset for editing. Waits for other edits, and raises BusyError while a recorder has it."""
    workspace = Workspace(root)
    if not workspace.plan.exists():
        read_info(workspace.root)
    if holds_discards(workspace.root):
        raise InputError(f"Edit discarded episodes through their dataset, {workspace.root.parent}.")
    with workspace.claim(is_edit=True, tell=tell), open_store(workspace, tell) as store:
        yield Editor(store, tell)


class Editor:
    """Episodes are named by id here."""

    def __init__(self, store: Store, tell: Tell, *, recording: bool = False) -> None:
        """`recording` says that this is the recorder, which applies the operator's undos itself."""
        self._store, self._tell = store, cache(tell)  # each note once
        self._recording = recording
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
        parts = {episode.id: EpisodeCopy.of(episode) for episode in dataset.everything}
        for folder in (dataset, dataset.discarded):
            if folder is not None:
                inspect(folder.layout, folder.reconciled.entries, folder.reconciled)
        if len(parts) < len(dataset.everything):
            twice = next(episode.id for episode in dataset if parts[episode.id].episode is not episode)
            raise DatasetError(f"{twice} is the id of an episode in both folders. Change it in one {LEDGER}.")
        if unknown := [name for name in (*discard, *restore, *relabel) if name not in parts]:
            raise InputError(f"{dataset.root} has no episode {unknown[0]}.")
        for name, task in relabel.items():
            parts[name].task, parts[name].record = check_task(task), parts[name].record.amended({}, also="task")
        verdicts = dict.fromkeys(restore) | dict(discard)
        for name, reason in verdicts.items():
            labels = (parts[name].episode if self._recording else parts[name].episode.judged).labels
            parts[name].record = parts[name].record.amended({"reason": reason, "labels": labels}, also="verdict")
        leaving = [] if in_place else [name for name in discard if parts[name].episode.dataset is dataset]
        coming = [name for name in restore if name not in discard and parts[name].episode.dataset is not dataset]
        moving = {*leaving, *coming}
        main = [parts[e.id] for e in dataset if e.id not in moving] + [parts[name] for name in coming]
        pile = [parts[e.id] for e in dataset.discarded or () if e.id not in moving] + [parts[name] for name in leaving]
        touched = {parts[name].episode.dataset is dataset for name in (*discard, *restore, *relabel)}
        carry_picture_stats(list(parts.values()))
        changed = main if moving or True in touched else None, pile if moving or False in touched else None
        self._rewrite(*changed, progress, keep_start=True, judged=verdicts.keys())
        after = {part.record.id: Place(n, each is pile) for each in (main, pile) for n, part in enumerate(each)}
        before = {name: Place(part.episode.index, part.episode.dataset is not dataset) for name, part in parts.items()}
        return [Move(name, before[name], after[name]) for name in parts if before[name] != after[name]]

    def amend(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Replaces fields of episodes' records, such as `labels`. It touches nothing but the ledgers."""
        with self.plan() as plan:
            self.stage_amendments(plan, changes)

    def set_pending(self, moves: Moves) -> None:
        """Replaces the list of verdicts that wait to be applied together."""
        with self.plan() as plan:
            self.stage_amendments(plan, {name: {} for name in moves})  # writes down the ids that the list goes by
            self._stage_pending(plan, moves)

    def stage_amendments(self, plan: Plan, changes: Mapping[str, Mapping[str, object]]) -> None:
        if unknown := changes.keys() - {episode.id for episode in self.dataset.everything}:
            raise InputError(f"{self.dataset.root} has no episode {min(unknown)}.")
        for dataset in (self.dataset, self.dataset.discarded):
            if dataset is None or not (dataset.reconciled.moved or any(episode.id in changes for episode in dataset)):
                continue
            found, written = dataset.reconciled, read_ledger(dataset.root)
            records = identified(dataset.layout, found)
            records = [record.amended(changes[record.id]) if record.id in changes else record for record in records]
            set_outdated_aside(plan, dataset.root, found, self._tell)
            if found.moved or found.unmatched:
                stage_ledger(plan, dataset.root, records, afresh=True)
            else:
                stage_ledger(plan, dataset.root, (r for r in records if r != written.get(r.episode_index)))

    def rewrite(
        self, main: Sequence[EpisodeCopy] | None, pile: Sequence[EpisodeCopy] | None, progress: Progress | None = None
    ) -> None:
        """Makes the dataset, and its `discarded/` folder, hold exactly these. None leaves one as it is."""
        self._rewrite(main, pile, progress, keep_start=False)

    def rebuild(
        self, readable: Dataset, parts: Sequence[EpisodeCopy], aside: Mapping[Path, Path], progress: Progress
    ) -> None:
        """Rewrites a dataset that may not open, from the part of it that is `readable`.

        `aside` gives files that move, as they are now, to other places under the root.
        """
        self._dataset = readable
        self._rewrite(parts, None, progress, keep_start=False, aside=aside)

    def _rewrite(
        self,
        main: Sequence[EpisodeCopy] | None,
        pile: Sequence[EpisodeCopy] | None,
        progress: Progress | None,
        keep_start: bool,
        aside: Mapping[Path, Path] = {},
        judged: Collection[str] = (),
    ) -> None:
        dataset = self.dataset
        with self.plan() as plan:
            rewrite = Rewrite(self._store, plan, dataset, self._tell, keep_start)
            for path, place in aside.items():
                rewrite.move(path, place)
            summaries = rewrite.stage(main, pile, progress)
            self._settle_waiting(plan, judged)
        self._store.earlier_summaries = summaries
        remove_empty_folders(dataset.root)

    def _settle_waiting(self, plan: Plan, judged: Collection[str]) -> None:
        """An earlier verdict that still waited must not come back over the new one."""
        workspace = self._store.workspace
        if judged and (pending := read_moves(self.dataset.file(PENDING))).keys() & judged:
            self._stage_pending(plan, {name: reason for name, reason in pending.items() if name not in judged})
        for path in () if self._recording else workspace.amendment_files():
            if path.stem.rpartition("-")[2] in judged:
                plan.delete(path)

    def _stage_pending(self, plan: Plan, moves: Moves) -> None:
        path = self._store.workspace.root / PENDING
        plan.write(path, MOVES.dump_json(moves)) if moves else plan.delete(path)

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
