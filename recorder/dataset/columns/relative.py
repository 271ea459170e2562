"""The step that turns the action's relative statistics on or off."""

from __future__ import annotations

from recorder.dataset.columns.changes import ColumnChanges, listed
from recorder.dataset.columns.column_map import ColumnMap
from recorder.dataset.columns.selection import value_names
from recorder.dataset.read.dataset import Dataset
from recorder.errors import InputError, suggest
from recorder.meta.format.relative_stats import (
    ACTION,
    LONGEST_CHUNK,
    RelativeStats,
    why_not_relative,
    with_relative_stats,
)

_LEROBOTS_DEFAULT = ("gripper",)


def relative_statistics(dataset: Dataset, changes: ColumnChanges) -> ColumnMap:
    """As in LeRobot, a value stays absolute if its name contains one of the words, in any case."""
    step, size = ColumnMap.unchanged(dataset.features), changes.relative_stats
    if size is None or not 0 <= size <= LONGEST_CHUNK:
        raise InputError(
            f"Give --relative-stats the policy's chunk size, up to {LONGEST_CHUNK}, or 0 to turn them off."
        )
    if why := why_not_relative(dataset.features, "v3.0"):
        raise InputError(f"{dataset.root} can have no relative statistics: {why}.")
    names, given = value_names(dataset.features[ACTION]), listed(changes.absolute)
    found = {
        word: [name for name in names if word and word.lower() in name.lower()] for word in given or _LEROBOTS_DEFAULT
    }
    for word in (word for word in given if word and not found[word]):
        raise InputError(f"--absolute: no value of {ACTION} has {word!r} in its name. {suggest(word, names)}")
    absolute = [name for name in names if any(name in each for each in found.values())]
    setting = RelativeStats(chunk_size=size, absolute=absolute) if size else None
    step.features[ACTION] = with_relative_stats(step.features[ACTION], setting)
    return step
