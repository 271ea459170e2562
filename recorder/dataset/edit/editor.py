"""Changes a dataset in place. Each change is one plan, so a crash leaves the old state or the new."""

from __future__ import annotations

import os
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from recorder.dataset.columns.changes import ColumnChanges
from recorder.dataset.columns.reshape import reshaped
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.compose.target import TargetFeatures
from recorder.dataset.edit.reshaping import changes_only_texts, stage_reshape, stage_task_texts
from recorder.dataset.edit.rewrite import Rewrite, remove_empty_folders
from recorder.dataset.read.dataset import Dataset, LeanDataset
from recorder.dataset.read.folder import holds_discards
from recorder.errors import DatasetError, InputError
from recorder.meta.format.info import DISCARDED, read_info
from recorder.meta.ledger.pending import MOVES, PENDING, Moves, read_amendment, read_moves
from recorder.meta.ledger.records import LEDGER, read_ledger
from recorder.meta.text_checks import check_task
from recorder.text import Progress, Tell
from recorder.writers.adoption import inspect, set_outdated_aside, stage_ledger, unless_as_written, with_current_content
from recorder.writers.store import Store, open_store
from recorder.writers.workspace.journal_names import take_of
from recorder.writers.workspace.plan import Plan, finish_plan
from recorder.writers.workspace.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Place:
    index: int
    discarded: bool  # in the `discarded/` folder

    def __str__(self) -> str:
        return f"{DISCARDED}/{self.index}" if self.discarded else str(self.index)


@dataclass(frozen=True, slots=True)
class Move:
    id: str
    before: Place
    after: Place


@contextmanager
def editing(
    root: str | os.PathLike[str], tell: Tell = lambda _: None, *, wait_for_scores: bool = True
) -> Iterator[Editor]:
    """Locks the dataset for editing. Waits for other edits, and raises BusyError while it is being recorded."""
    workspace = Workspace(root)
    if not workspace.plan.exists():
        read_info(workspace.root)
    if holds_discards(workspace.root):
        raise InputError(f"Edit discarded episodes through their dataset, {workspace.root.parent}.")
    with (
        workspace.claim(is_edit=True, tell=tell, wait_for_scores=wait_for_scores),
        open_store(workspace, tell) as store,
    ):
        yield Editor(store, tell)


class Editor:
    """Its methods name episodes by id."""

    def __init__(self, store: Store, tell: Tell, *, recording: bool = False) -> None:
        """Set `recording` in the recorder, which applies the operator's undos itself."""
        self._store, self._tell = store, cache(tell)  # shows each note once
        self._recording = recording
        self._dataset: Dataset | None = None

    @property
    def dataset(self) -> Dataset:
        """The dataset after the latest change."""
        if self._dataset is None:
            finish_plan(self._store.workspace)  # after a commit that failed half way
            self._dataset = LeanDataset(self._store.workspace.root)
        return self._dataset

    def apply(
        self,
        *,
        discard: Mapping[str, str] = {},
        restore: Iterable[str] = (),
        relabel: Mapping[str, str] = {},
        exact_tasks: bool = False,
        in_place: bool = False,
        places: Mapping[str, Place] = {},
        progress: Progress = lambda *_: None,
    ) -> list[Move]:
        """Discards, restores and relabels in one change. Returns every episode whose number changed.

        `discard` gives each reason. With `in_place`, those episodes are only flagged. Restored episodes go to the end.
        `places` overrules both for the episodes that it names, as an undo needs.
        So does `exact_tasks`, which keeps odd spaces in the new tasks.
        """
        dataset, restore = self.dataset, list(dict.fromkeys(restore))
        everything = dataset.everything
        copies = {episode.id: EpisodeCopy.sharing(episode) for episode in everything}
        for folder in (dataset, dataset.discarded):
            if folder is not None:
                inspect(folder.layout, folder.reconciled.entries, unless_as_written(folder.layout, folder.reconciled))
        if len(copies) < len(everything):
            twice = next(episode.id for episode in dataset if copies[episode.id].episode is not episode)
            raise DatasetError(f"{twice} is the id of an episode in both folders. Change it in one {LEDGER}.")
        if unknown := [name for name in (*discard, *restore, *relabel) if name not in copies]:
            raise InputError(f"{dataset.root} has no episode {unknown[0]}.")
        for name, task in relabel.items():
            tidied = check_task(task)
            copies[name].task = task if exact_tasks else tidied
            copies[name].record = copies[name].record.amended({}, also="task")
        verdicts = dict.fromkeys(restore) | dict(discard)
        for name, reason in verdicts.items():
            labels = (copies[name].episode if self._recording else copies[name].episode.judged).labels
            copies[name].record = copies[name].record.amended({"reason": reason, "labels": labels}, also="verdict")
        leaving = [] if in_place else [name for name in discard if copies[name].episode.dataset is dataset]
        coming = [name for name in restore if name not in discard and copies[name].episode.dataset is not dataset]
        leaving, coming = ([name for name in each if name not in places] for each in (leaving, coming))
        moving = {*leaving, *coming, *places}
        main = [copies[e.id] for e in dataset if e.id not in moving] + [copies[name] for name in coming]
        discarded = [copies[e.id] for e in dataset.discarded or () if e.id not in moving]
        discarded += [copies[name] for name in leaving]
        for name, place in sorted(places.items(), key=lambda pair: pair[1].index):
            (discarded if place.discarded else main).insert(place.index, copies[name])
        touched = {copies[name].episode.dataset is dataset for name in (*discard, *restore, *relabel)}
        changed = main if moving or True in touched else None, discarded if moving or False in touched else None
        with self.plan() as plan:
            summaries = Rewrite(self._store, plan, dataset, self._tell, None).stage(*changed, progress)
            self._drop_waiting(plan, verdicts.keys())
        self._store.earlier_summaries = summaries
        remove_empty_folders(dataset.root)
        after = {c.record.id: Place(n, each is discarded) for each in (main, discarded) for n, c in enumerate(each)}
        before = {episode.id: Place(episode.index, episode.dataset is not dataset) for episode in everything}
        return [Move(name, before[name], after[name]) for name in copies if before[name] != after[name]]

    def reshape(self, *, progress: Progress = lambda *_: None, **changes: Any) -> int:
        """Changes the columns of every episode, in both folders. Returns the number of episodes.

        The options are those of `ColumnChanges`.
        """
        stored = self.dataset
        if self._store.workspace.journal_files():
            raise DatasetError(
                f"{stored.root} has takes that a crash interrupted, which would not fit afterwards. "
                f"First run: recorder recover {shlex.quote(str(stored.root))}"
            )
        for folder in (folder for folder in (stored, stored.discarded) if folder is not None):
            inspect(folder.layout, folder.reconciled.entries, folder.reconciled)
        (dataset,) = reshaped([stored], asked := ColumnChanges(**changes))
        if changes_only_texts(dataset, asked):
            with self.plan() as plan:
                self.stage_amendments(plan, stage_task_texts(plan, dataset))
            return len(dataset.everything)
        main, discarded = ([EpisodeCopy.of(e) for e in folder or ()] for folder in (dataset, dataset.discarded))
        with self.plan() as plan:
            stage_reshape(plan, dataset, self._tell)
            rewrite = Rewrite(self._store, plan, dataset, self._tell, None)
            self._store.earlier_summaries = rewrite.stage(main, discarded or None, progress)
        remove_empty_folders(dataset.root)
        return len(main) + len(discarded)

    def amend(self, changes: Mapping[str, Mapping[str, object]]) -> None:
        """Replaces fields of episodes' records, such as `labels`. Only the ledgers are written."""
        with self.plan() as plan:
            self.stage_amendments(plan, changes)

    def set_pending(self, moves: Moves) -> None:
        """Replaces the list of verdicts that wait to be applied together."""
        with self.plan() as plan:
            self.stage_amendments(plan, {name: {} for name in moves})  # stores the ids that the list refers to
            self._stage_pending(plan, moves)

    def stage_amendments(self, plan: Plan, changes: Mapping[str, Mapping[str, object]]) -> None:
        if unknown := changes.keys() - {episode.id for episode in self.dataset.everything}:
            raise InputError(f"{self.dataset.root} has no episode {min(unknown)}.")
        for dataset in (self.dataset, self.dataset.discarded):
            if dataset is None or not (dataset.reconciled.moved or any(episode.id in changes for episode in dataset)):
                continue
            found, written = dataset.reconciled, read_ledger(dataset.root)
            records = with_current_content(dataset.layout, found)
            records = [record.amended(changes[record.id]) if record.id in changes else record for record in records]
            set_outdated_aside(plan, dataset.root, found, self._tell)
            if found.moved or found.unmatched:
                stage_ledger(plan, dataset.root, records, replace=True)
            else:
                stage_ledger(plan, dataset.root, (r for r in records if r != written.get(r.episode_index)))

    def rebuild(
        self,
        readable: Dataset,
        copies: Sequence[EpisodeCopy],
        target: TargetFeatures,
        aside: Mapping[Path, Path],
        progress: Progress = lambda *_: None,
    ) -> None:
        """Rewrites a damaged dataset from its `readable` episodes. `aside` maps old files to the paths they move to."""
        self._dataset = readable
        with self.plan() as plan:
            for name, place in aside.items():
                plan.keep_copy(readable.file(name), readable.root / place)
                plan.delete(readable.root / name)
            summaries = Rewrite(self._store, plan, readable, self._tell, target).stage(copies, None, progress)
        self._store.earlier_summaries = summaries
        remove_empty_folders(readable.root)

    def _drop_waiting(self, plan: Plan, judged: Collection[str]) -> None:
        """Drops older verdicts on these episodes that still wait, or they would later overwrite the new verdict."""
        workspace = self._store.workspace
        if judged and (pending := read_moves(self.dataset.file(PENDING))).keys() & judged:
            self._stage_pending(plan, {name: reason for name, reason in pending.items() if name not in judged})
        for path in () if self._recording else workspace.amendment_files():
            undo = read_amendment(path)
            if undo and (left := undo.without(judged)):
                if left != undo:
                    plan.write(path, left.model_dump_json().encode())
            elif undo or take_of(path) in judged:
                plan.delete(path)

    def _stage_pending(self, plan: Plan, moves: Moves) -> None:
        path = self._store.workspace.root / PENDING
        plan.write(path, MOVES.dump_json(moves)) if moves else plan.delete(path)

    @contextmanager
    def plan(self) -> Iterator[Plan]:
        """The plan is committed at the end of the block, unless the block raises."""
        try:
            with closing(Plan(self._store.workspace)) as plan:
                yield plan
                plan.commit()
        finally:
            self._store.drop_cache()
            if self._dataset is not None:
                self._dataset.close()
            self._dataset = None
