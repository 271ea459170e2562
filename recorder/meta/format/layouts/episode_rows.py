"""The rows that go into v3.0's table of episodes: new ones, and those that an edit takes from the existing table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.format.columns import conform
from recorder.meta.format.layouts.base import Entry
from recorder.meta.format.stats import shifted

Row = dict[str, Any]
_BATCH = 200


class RowBuffer:
    """New rows become Arrow in batches, which takes a tenth of the memory."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._batches: list[pa.Table] = []

    def __bool__(self) -> bool:
        return bool(self._rows or self._batches)

    def add(self, row: Row) -> None:
        self._rows.append(row)
        if len(self._rows) == _BATCH:
            self._convert()

    def appended_to(self, earlier: pa.Table | None, constants: Mapping[str, int], widen: bool) -> pa.Table:
        """`earlier` plus the new rows, in its schema. With `widen`, that schema grows to fit the new rows."""
        self._convert()
        if not self._batches:
            return _with_constants(earlier, constants)
        with _type_errors("a key"):
            table = pa.concat_tables(self._batches, promote_options="permissive")
            if earlier is not None:
                wider = [f for f in table.schema if f.name not in earlier.column_names or not _is_standard(f.name)]
                schemas = [earlier.schema, pa.schema(wider if widen else [])]
                schema = pa.unify_schemas(schemas, promote_options="permissive")
                parts = map(_columns, (earlier, table))
                table = pa.concat_tables(map(conform, parts, (schema, schema), (len(earlier), len(table))))
        return _with_constants(table, constants).combine_chunks()

    def _convert(self) -> None:
        if self._rows:
            names = dict.fromkeys(chain(*self._rows))
            self._batches.append(pa.table({name: _column(name, [r.get(name) for r in self._rows]) for name in names}))
            self._rows = []


class OldRows:
    """The first `kept` rows of the existing table, and later rows under new numbers."""

    def __init__(self) -> None:
        self.kept = 0
        self._places = RowBuffer()
        self._numbers: list[int] = []  # in the existing table

    def __bool__(self) -> bool:
        return bool(self.kept or self._numbers)

    def add(self, row: Row, old: Entry) -> None:
        """`row` has the values that replace the old ones."""
        self._places.add(row)
        self._numbers.append(old.index)

    def among(self, new: pa.Table, old: Iterable[pa.RecordBatch], constants: Mapping[str, int]) -> Iterator[pa.Table]:
        """The whole table in pieces, with the schema of the `new` rows. `old` is the existing table."""
        numbers, start = np.array(self._numbers, np.int64), 0
        places = self._places.appended_to(None, {}, widen=False) if self._numbers else None
        for batch in old:
            parts = [_columns(batch.slice(0, self.kept - start))] if start < self.kept else []
            first, end = np.searchsorted(numbers, [start, start + len(batch)])
            if places is not None and first < end:
                parts.append(_renumbered(batch.take(numbers[first:end] - start), places[first:end]))
            start += len(batch)
            if parts:
                table = pa.concat_tables(conform(part, new.schema, len(part["episode_index"])) for part in parts)
                due = np.searchsorted(new["episode_index"].to_numpy(), table["episode_index"][-1].as_py())
                if due:
                    table, new = pa.concat_tables([table, new[:due]]).sort_by("episode_index"), new[due:]
                yield _with_constants(table, constants)
        if len(new):
            yield new


def _columns(table: pa.Table | pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _renumbered(old: pa.RecordBatch, places: pa.Table) -> dict[str, pa.Array]:
    columns = _columns(old) | _columns(places)
    for key, number in ("episode_index", "episode_index"), ("index", "dataset_from_index"):
        shifts = (places[number].to_numpy() - old[number].to_numpy()).tolist()
        for name in (name for name in old.column_names if name.rpartition("/")[0] == f"stats/{key}"):
            pairs, stat = zip(old[name].to_pylist(), shifts, strict=True), name.rpartition("/")[2]
            columns[name] = pa.array([values and shifted(stat, values, by) for values, by in pairs], old[name].type)
    return columns


def _with_constants(table: pa.Table, constants: Mapping[str, int]) -> pa.Table:
    for name, value in constants.items():
        values, at = pa.array([value] * len(table), pa.int64()), table.schema.get_field_index(name)
        table = table.append_column(name, values) if at < 0 else table.set_column(at, name, values)
    return table


def _column(name: str, values: list[Any]) -> pa.Array:
    """Naming the type is much quicker than leaving Arrow to find it."""
    kind = _plain_type(values[0]) if _is_standard(name) else None
    with _type_errors(repr(name)):
        array = pa.array(values, kind)
    return pa.nulls(len(array)) if array.type == pa.struct([]) else array  # Parquet has no empty object


def _is_standard(name: str) -> bool:
    return name.startswith(("stats/", "videos/", "data/"))


def _plain_type(value: object) -> pa.DataType:
    if isinstance(value, list):
        return pa.list_(_plain_type(value[0]))
    return pa.int64() if isinstance(value, int) else pa.float64()


@contextmanager
def _type_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise DatasetError(
            f"In the list of episodes, {what} holds values that v3.0 cannot keep in one column ({error}). "
            "Give them one type, or use v2.1."
        ) from None
