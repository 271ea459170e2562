"""Parses EPISODE arguments, and applies an edit to those episodes."""

from __future__ import annotations

import gc
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .printing import progress, say, tell

if TYPE_CHECKING:
    from recorder.dataset.edit.editor import Move
    from recorder.dataset.read.dataset import Dataset, Episode

_LONGEST_RANGE = 1_000_000

argument = click.argument("episodes", metavar="EPISODE...", nargs=-1, required=True)


def expand(typed: Iterable[str]) -> list[str]:
    """Splits numbers, ids and ranges such as 0-9 at commas and spaces, and expands the ranges."""
    names: list[str] = []
    for word in re.sub(r"\s*-\s*", "-", " ".join(typed)).replace(",", " ").split():
        ends = re.fullmatch(r"(discarded/)?(\d{1,18})-(\d{1,18})", word)
        if ends and not 0 <= int(ends[3]) - int(ends[2]) < _LONGEST_RANGE:
            raise click.BadParameter(f"{word} is not a range of episodes. Write it like 0-9.", param_hint="EPISODE")
        names += [f"{ends[1] or ''}{n}" for n in range(int(ends[2]), int(ends[3]) + 1)] if ends else [word]
    if not names:
        raise click.BadParameter("name at least one episode.", param_hint="EPISODE")
    return names


def edit(
    folder: Path,
    typed: Sequence[str],
    change: Callable[[list[Episode]], dict[str, Any]],
    among_discarded: bool = False,
    where: str | None = None,
) -> int:
    """`change` turns the chosen episodes into the arguments of `Editor.apply`. Returns how many were chosen.

    `where` chooses among the named episodes, or else among the kept ones.
    """
    from recorder.dataset.edit.editor import editing
    from recorder.dataset.query.choice import episodes_where
    from recorder.dataset.read.dataset import LeanDataset
    from recorder.writers.workspace.workspace import Workspace

    names = expand(typed) if typed or where is None else []
    if Workspace(folder).folder.exists():  # another edit may run first and renumber the episodes, so use their ids
        names = _ids(LeanDataset(folder), names, among_discarded)
        gc.collect()  # a dataset and its episodes refer to each other, and a large one must not be in memory twice
    with editing(folder, tell) as editor, progress("Rewriting") as report:
        chosen = [editor.dataset.find(name, among_discarded) for name in names]
        if where is not None:
            found = {*episodes_where([editor.dataset], where, tell)}
            chosen = [episode for episode in chosen or editor.dataset.kept if episode in found]
        moves = editor.apply(**change(chosen), progress=report) if chosen else []
    _print_moves(moves)
    return len(set(chosen))


def _ids(dataset: Dataset, names: Iterable[str], among_discarded: bool) -> list[str]:
    return [dataset.find(name, among_discarded).id for name in names]


def _print_moves(moves: list[Move]) -> None:
    def run_of(numbered: tuple[int, Move]) -> object:
        n, move = numbered
        if move.before.discarded != move.after.discarded:
            return move.id
        return move.before.discarded, move.before.index - n, move.after.index - n

    for _, numbered in groupby(enumerate(moves), run_of):
        first, *rest = (move for _, move in numbered)
        if rest:
            say(f"{first.before}-{rest[-1].before.index} -> {first.after}-{rest[-1].after.index}")
        else:
            say(f"{first.before} -> {first.after}  ({first.id})")
