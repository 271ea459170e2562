"""New rows of v3.0's table of episodes. They become Arrow in batches, which takes a tenth of the memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.format.columns import conform

Row = dict[str, Any]
_BATCH = 200


class RowBuffer:
    def __init__(self) -> None:
        self.last: Row | None = None
        self._rows: list[Row] = []
        self._batches: list[pa.Table] = []

    def add(self, row: Row) -> None:
        self.last = row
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
                parts = (dict(zip(each.column_names, each.columns, strict=True)) for each in (earlier, table))
                table = pa.concat_tables(map(conform, parts, (schema, schema), (len(earlier), len(table))))
        return _with_constants(table, constants).combine_chunks()

    def _convert(self) -> None:
        if self._rows:
            names = dict.fromkeys(chain(*self._rows))
            self._batches.append(pa.table({name: _column(name, [r.get(name) for r in self._rows]) for name in names}))
            self._rows = []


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
