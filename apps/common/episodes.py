"""Parses EPISODE arguments, and prints how an edit renumbered the episodes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .printing import say

if TYPE_CHECKING:
    from recorder.dataset.edit.editor import Move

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


def resolve(folder: Path, typed: Iterable[str], among_discarded: bool = False) -> list[str]:
    """Like `expand`, but returns ids if another edit could run first, because that edit may renumber episodes."""
    from recorder.dataset.read.dataset import Dataset
    from recorder.writers.workspace.workspace import Workspace

    if not Workspace(folder).folder.exists():
        return expand(typed)
    dataset = Dataset(folder)
    return [dataset.find(name, among_discarded).id for name in expand(typed)]


def print_moves(moves: list[Move]) -> None:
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
