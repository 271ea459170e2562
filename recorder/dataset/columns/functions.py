"""The step that adds columns, whose values come from a user's functions."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

from recorder.dataset.columns.changes import Addition
from recorder.dataset.columns.column_map import ColumnMap, checked_name
from recorder.dataset.columns.selection import value_names
from recorder.dataset.read.dataset import Dataset, Episode
from recorder.errors import InputError, RecorderError
from recorder.meta.format.arrays import Array
from recorder.meta.format.columns import to_arrow
from recorder.meta.format.schema import Feature
from recorder.meta.user_input import explained
from recorder.user_code import describe_failure


class AddedColumn:
    """The values for `first` give the type and shape, unless the user states them."""

    def __init__(self, key: str, addition: Addition, first: Episode) -> None:
        function, stated = addition if isinstance(addition, tuple) and len(addition) == 2 else (addition, {})
        if not callable(function) or not isinstance(stated, Mapping):
            raise InputError(f"To add {key}, give a function of an episode, or a pair of one and its feature.")
        self._key, self._function, self._values = checked_name(key), function, lru_cache(1)(self._call)
        values, old = self._values(first), first.dataset.features.get(key)
        if old and old.is_camera:
            raise InputError(f"{key} is a camera, which a function cannot replace. Choose another name.")
        found = {
            "dtype": "string" if values.dtype.kind == "U" else values.dtype.name,
            "shape": values.shape[1:] or (1,),
        }
        if old and old.shape == found["shape"] and old.is_numeric and values.dtype.kind != "U":
            found = old.model_dump() | ({} if "float" in old.dtype else {"dtype": found["dtype"]})
        with explained(f"The feature {key}"):
            self.feature = feature = Feature.model_validate(found | dict(stated))
        if not (feature.is_numeric and all(feature.shape)) and (feature.dtype, feature.shape) != ("string", (1,)):
            raise InputError(f"{key} cannot be {feature.dtype} of shape {list(feature.shape)}. Give numbers or a text.")
        if stated.get("names") and not value_names(feature):
            raise InputError(f"{key} has the shape {list(feature.shape)}, which its names do not fit. Correct them.")

    def __call__(self, episode: Episode) -> pa.Array:
        values, feature = self._values(episode), self.feature
        if (values.shape[1:] or (1,)) != feature.shape or (values.dtype.kind == "U") == feature.is_numeric:
            raise self._error(
                episode,
                f"gave {values.dtype.name} of shape {list(values.shape[1:] or [1])} for a row, "
                f"but the column is {feature.dtype} of shape {list(feature.shape)}",
            )
        return to_arrow(cast(values, feature, self._key, episode) if feature.is_numeric else values, feature)

    def _call(self, episode: Episode) -> Array:
        try:
            given = self._function(episode)
            values = np.asarray(given)
        except RecorderError:
            raise
        except Exception as error:
            raise self._error(episode, f"raised {describe_failure(error)}") from error
        if values.dtype.kind == "O" and all(isinstance(each, str) for each in values.ravel()):
            values = values.astype(str)
        if values.dtype.kind not in "biufU":
            raise self._error(episode, f"gave {given!r:.60}, which is neither numbers nor text")
        if values.ndim and len(values) != len(episode):
            raise self._error(episode, f"gave {len(values)} values for {len(episode)} rows")
        return values if values.ndim else np.full(len(episode), values)

    def _error(self, episode: Episode, what: str) -> InputError:
        where = f"episode {episode.index} of {episode.dataset.root}"
        return InputError(f"For {where}, the function for {self._key} {what}. Correct the function.")


def adding(dataset: Dataset, columns: Mapping[str, AddedColumn]) -> ColumnMap:
    step = ColumnMap.unchanged(dataset.features)
    for key, column in columns.items():
        step.origins.pop(key, None)
        step.features[key], step.functions[key] = column.feature, column
    return step


def cast(values: Array, feature: Feature, key: str, episode: Episode) -> Array:
    """A float may be rounded to a smaller float. Any other change of a value is refused."""
    with np.errstate(invalid="ignore", over="ignore"):
        result = values.astype(feature.dtype, copy=False)
        if values.dtype.kind == result.dtype.kind == "f":
            wrong = np.isfinite(values) != np.isfinite(result)
        else:
            wrong = (result.astype(values.dtype) != values) | ((result < 0) != (values < 0))
    if wrong.any():
        raise InputError(
            f"{key} would be {feature.dtype}, which cannot hold {values[wrong][0]}, in episode {episode.index} of "
            f"{episode.dataset.root}. Give it a wider type."
        )
    return result
