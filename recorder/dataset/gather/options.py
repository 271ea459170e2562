"""Refuses the options that a gathering cannot have."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from recorder.dataset.export.exporter import nearest_format
from recorder.dataset.export.history import read_history, show_options
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError

_UNFOLLOWED = {
    "labels": "the columns would not follow later labels",
    "split": "each run would draw its own split",
    "cut": "later labels would not fit the rows that stay",
    **dict.fromkeys(("trim_idle", "trim_only", "split_at"), "the cuts would not follow later labels"),
}
_WITHOUT_EFFECT = ("link", "format", "episodes")  # on what a take looks like in a dataset that exists


def require_gatherable(options: Mapping[str, Any]) -> None:
    for name in (name for name in _UNFOLLOWED if name in options):
        flag = f"--{name.replace('_', '-')}"
        raise InputError(
            f"--into does not go with {flag}: {_UNFOLLOWED[name]}. Gather without it, then `recorder export` with it."
        )


def earlier_options(gathered: Dataset | None) -> dict[str, Any] | None:
    """None if no export, merge or gathering wrote the dataset."""
    history = [] if gathered is None else read_history(gathered.root)
    return lasting(history[-1].options) if history else None


def lasting(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _WITHOUT_EFFECT}


def require_same(gathered: Dataset, options: Mapping[str, Any], may_change: bool) -> None:
    if options.get("format", own := nearest_format(gathered)) != own:
        raise InputError(f"{gathered.root} is {own}. Leave out --format, or gather into a new folder.")
    before, now = earlier_options(gathered), lasting(options)
    if before is not None and before != now and not may_change:
        old, new = ({k: v for k, v in a.items() if b.get(k) != v} for a, b in ((before, now), (now, before)))
        same = "Give the same options" + " (--no-raw, since a merge copies raw files by default)" * bool(new.get("raw"))
        raise InputError(
            f"{gathered.root} was made {_with(old, new)}, and this run is {_with(new, old)}. {same}, "
            "gather into a new folder, or add --new-options to use these for the takes from now on."
        )


def _with(options: Mapping[str, Any], others: Mapping[str, Any]) -> str:
    return f"with {show_options(options)}" if options else f"without {show_options(dict.fromkeys(others, True))}"
