"""Applies a user's changes to the datasets of one command."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from recorder.dataset.columns.changes import ColumnChanges, listed
from recorder.dataset.columns.column_map import ColumnMap, stream_of
from recorder.dataset.columns.functions import AddedColumn, adding
from recorder.dataset.columns.relative import relative_statistics
from recorder.dataset.columns.renaming import renaming
from recorder.dataset.columns.selection import value_names
from recorder.dataset.columns.vectors import casting, choosing, dropping, joining
from recorder.dataset.columns.view import ReshapedDataset
from recorder.dataset.compose.features import stored_features
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError, suggest
from recorder.meta.format.schema import CAPTURE_PREFIX, STANDARD
from recorder.meta.ledger.content import content_of_rows, identifying_columns
from recorder.text import canonical
from recorder.writers.adoption import with_current_content


def reshaped(sources: Sequence[Dataset], changes: ColumnChanges, chosen: Sequence[Episode] = ()) -> list[Dataset]:
    """The sources as they read with these changes. A name need only be in one of them, or in its `discarded/`.

    If episodes are `chosen`, only those may be used. A function is first tried on the first of them.
    """
    if not changes:
        return list(sources)
    stack = _Steps(sources)
    stack.add(_with_undeclared)
    freed = stack.add(partial(renaming, changes=changes), "--rename", changes.rename)
    tasks = [canonical(text) for folder in _folders(sources) for text in folder.tasks.values()]
    for old in (old for old in changes.rename_task if canonical(old) not in tasks):
        raise InputError(f"There is no task {old!r} to rename. {suggest(old, tasks)}")
    if changes.add:
        episodes = in_views(chosen[:1], stack.views) or [
            e for view in stack.views for e in view.kept or view.everything
        ]
        if not episodes:
            raise InputError("There is no episode to add a column to.")
        added = {key: AddedColumn(key, addition, episodes[0]) for key, addition in changes.add.items()}
        stack.add(partial(adding, columns=added))
    for option, step in (("join", joining), ("choose", choosing), ("dtype", casting)):
        if asked := getattr(changes, option):
            stack.add(partial(step, changes=changes), f"--{option}", asked)
    if names := [name for name in listed(changes.drop) if f"--drop {name}" not in freed]:
        stack.add(partial(dropping, names=names), "--drop", names)
    if changes.relative_stats is not None or changes.absolute:
        stack.add(partial(relative_statistics, changes=changes))
    for view in _folders(stack.views):
        assert isinstance(view, ReshapedDataset)
        _renew_digests(view, {e.index for e in chosen if e.dataset.root == view.root} if chosen else None)
    return stack.views


def in_views(episodes: Iterable[Episode], views: Sequence[Dataset]) -> list[Episode]:
    """The same episodes, as the result of `reshaped` has them."""
    found = {(view.root, episode.index): episode for view in _folders(views) for episode in view}
    return [found[episode.dataset.root, episode.index] for episode in episodes]


class _Steps:
    def __init__(self, sources: Sequence[Dataset]) -> None:
        self.views = list(sources)

    def add(self, make: Callable[[Dataset], ColumnMap], option: str = "", names: Collection[str] = ()) -> set[str]:
        """Raises unless some dataset has each of the names, because a typo would silently change nothing."""
        before, used = self.views, set[str]()

        def through(dataset: Dataset) -> Dataset:
            used.update((step := make(dataset)).used)
            return ReshapedDataset(dataset, step, None if dataset.discarded is None else through(dataset.discarded))

        self.views = [through(view) for view in before]
        for name in (name for name in names if name not in used):
            where = f"{before[0].root} has" if len(before) == 1 else "the datasets have"
            if option == "--join":
                raise InputError(
                    f"--join: {where} {name} already, but not all of the columns to join. Check their names."
                )
            known = _names_in(_folders(before), with_values=option in ("--rename", "--drop"), scoped=":" in name)
            raise InputError(f"{option}: {where} nothing named {name!r}. {suggest(name, known)}")
        return used


def _folders(datasets: Iterable[Dataset]) -> list[Dataset]:
    return [folder for dataset in datasets for folder in (dataset, dataset.discarded) if folder is not None]


def _names_in(datasets: Iterable[Dataset], with_values: bool, scoped: bool) -> list[str]:
    names = []
    for key, feature in (pair for dataset in datasets for pair in dataset.features.items()):
        if key not in STANDARD and not key.startswith(CAPTURE_PREFIX):
            names += [key, stream_of(key)]
            names += [f"{key}:{name}" if scoped else name for name in value_names(feature) if with_values]
    return list(dict.fromkeys(names))


def _with_undeclared(dataset: Dataset) -> ColumnMap:
    """A column that is stored but not declared can be renamed or dropped too."""
    return ColumnMap.unchanged(dataset.features | stored_features(dataset, lambda _: None))


def _renew_digests(view: ReshapedDataset, numbers: Collection[int] | None) -> None:
    """If state or action changed, gives each record the digest of its new rows, by which a merge finds copies."""
    stored, keys = view.stored, identifying_columns(view.features)
    if [view.stored_key(key) for key in keys] == identifying_columns(stored.features):
        return
    is_computed = any(map(view.is_computed, keys))  # a function is called only for the episodes that are written
    wanted, found = [numbers is None or episode.index in numbers for episode in view], stored.reconciled
    found = replace(found, entries=[*compress(found.entries, wanted)], records=[*compress(found.records, wanted)])
    for episode, known in zip(compress(view, wanted), with_current_content(stored.layout, found), strict=True):
        record, before = episode.record, known.content
        assert before
        fits = record.raw_link_fits
        record.earlier_rows = list(filter(None, dict.fromkeys([*record.earlier_rows, before.rows])))
        now = before if is_computed else content_of_rows(list(episode.columns(keys).values()) if keys else [])
        videos = {key: before.videos[old] for key in view.cameras if (old := view.stored_key(key)) in before.videos}
        record.content = (record.content or before.model_copy(update={"videos": videos})).model_copy(
            update={"rows": now.rows, "sample": now.sample}
        )
        if record.raw and fits:
            record.raw = record.raw.model_copy(update={"rows": now.rows})
