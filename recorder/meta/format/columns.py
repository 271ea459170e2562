"""Converts columns between NumPy and Arrow, and reads and writes Parquet files."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.format.arrays import Array
from recorder.meta.format.schema import WINDOW_TIMES_SUFFIX, Feature

_ROW_GROUP_BYTES = 64_000_000  # an episode is larger only if its table holds images


def to_arrow(values: Array, feature: Feature) -> pa.Array:
    """Shape [1] is a plain scalar, as LeRobot demands; anything else is nested fixed-size lists."""
    array = pa.array(values.ravel(), pa.string() if feature.dtype == "string" else None)
    for size in reversed(feature.shape if feature.shape != (1,) else ()):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def to_numpy(column: pa.ChunkedArray, feature: Feature) -> Array:
    """One row for each frame, in the stored type. Raises ValueError if the column does not match the feature."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    while isinstance(array, pa.FixedSizeListArray) or hasattr(array, "offsets"):
        array = array.flatten()
    values: Array = array.to_numpy(zero_copy_only=False)
    if feature.is_numeric and values.dtype.kind not in "biuf":
        raise ValueError(f"{array.type} is not a number")
    return values.reshape(len(column), *feature.shape)


def is_whole(value: object) -> bool:
    """Accepts 3.0 as well as 3: pandas turns an integer column into floats once it has held a gap."""
    return isinstance(value, int | float) and value >= 0 and float(value).is_integer()


def conform(columns: Mapping[str, pa.Array], schema: pa.Schema, rows: int) -> pa.Table:
    """A table with exactly this schema, as all of a dataset's files must have. Missing columns become nulls."""
    arrays = [columns[field.name] if field.name in columns else pa.nulls(rows, field.type) for field in schema]
    return pa.Table.from_arrays(list(map(_cast, arrays, schema.types)), schema=schema)


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_struct(array.type) and not pa.types.is_nested(kind):  # images that are stored as plain bytes
        array = array.flatten()[array.type.get_field_index("bytes")]
    return array if array.type == kind else array.cast(kind, safe=False)


def read_parquet(path: Path, columns: Sequence[str] | None = None, *, schema_only: bool = False) -> pa.Table:
    try:
        with pq.ParquetFile(str(path), pre_buffer=False) as file:
            return file.schema_arrow.empty_table() if schema_only else file.read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        why = "no such file" if isinstance(error, FileNotFoundError) else error
        raise DatasetError(f"{path} is missing or damaged ({why}). Restore it, or use another folder.") from None


def has_parquet_statistics(file: pq.ParquetFile) -> bool:
    """Other tools write them, and we do not."""
    return bool(file.num_row_groups and file.metadata.row_group(0).column(0).is_stats_set)


def read_own_parquet(path: Path) -> pa.Table | None:
    """None if the file is damaged, or another tool wrote it."""
    with suppress(pa.ArrowException, OSError, IndexError), pq.ParquetFile(str(path), pre_buffer=False) as file:
        return None if has_parquet_statistics(file) else file.read(use_threads=False)
    return None


def write_parquet(table: pa.Table, path: Path) -> None:
    with pa.output_stream(str(path), compression=None, buffer_size=1 << 16) as file:
        _write(table, file)


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    _write(table, sink)
    return bytes(sink.getvalue())


def parquet_pieces(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[bytes]:
    """One file with a row group for each table. Only one of them is in memory at a time."""
    sink = io.BytesIO()
    with pq.ParquetWriter(sink, schema, use_dictionary=False, write_statistics=False) as writer:
        for table in tables:
            writer.write_table(table)
            yield sink.getvalue()
            sink.seek(sink.truncate(0))
    yield sink.getvalue()


def _write(table: pa.Table, sink: pa.NativeFile) -> None:
    rows = max(1, len(table) // (1 + table.nbytes // _ROW_GROUP_BYTES))
    # A window's times rise steadily, and as plain numbers they would be larger than its values.
    times = [
        f"{name}.list.element.list.element"
        for name in table.column_names
        if name.endswith(WINDOW_TIMES_SUFFIX) and _holds_integers(table.schema.field(name).type)
    ]
    encodings = dict.fromkeys(times, "DELTA_BINARY_PACKED") or None
    pq.write_table(
        table, sink, use_dictionary=False, write_statistics=False, row_group_size=rows, column_encoding=encodings
    )


def _holds_integers(kind: pa.DataType) -> bool:
    return _holds_integers(kind.value_type) if hasattr(kind, "value_type") else bool(pa.types.is_int64(kind))
