"""Frame columns, between NumPy and Arrow."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError
from recorder.meta.arrays import Array
from recorder.meta.schema import Feature

_ROW_GROUP_BYTES = 64_000_000  # only pictures in the table make an episode larger


def to_arrow(values: Array, feature: Feature) -> pa.Array:
    """Shape [1] is a plain scalar, as LeRobot demands; anything else is nested fixed-size lists."""
    array = pa.array(values.ravel(), pa.string() if feature.dtype == "string" else None)
    for size in reversed(feature.shape if feature.shape != (1,) else ()):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def to_numpy(column: pa.ChunkedArray, feature: Feature) -> Array:
    """One row a frame, in the stored type."""
    array = column.combine_chunks()
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    while pa.types.is_nested(array.type):
        array = array.flatten()
    values: Array = array.to_numpy(zero_copy_only=False)
    return values.reshape(len(column), *feature.shape)


def conform(columns: Mapping[str, pa.Array], schema: pa.Schema, rows: int) -> pa.Table:
    """A table with exactly the columns and types of a dataset's earlier files: its first file fixes them."""
    arrays = [
        columns[field.name].cast(field.type, safe=False) if field.name in columns else pa.nulls(rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def read_parquet(path: Path, columns: Sequence[str] | None = None, *, schema_only: bool = False) -> pa.Table:
    try:
        with pq.ParquetFile(path) as file:
            return file.schema_arrow.empty_table() if schema_only else file.read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise DatasetError(f"{path} is missing or damaged ({error}). Restore it, or use another folder.") from None


def write_parquet(table: pa.Table, sink: Path | pa.NativeFile) -> None:
    rows = max(1, len(table) // (1 + table.nbytes // _ROW_GROUP_BYTES))
    pq.write_table(table, sink, use_dictionary=False, write_statistics=False, row_group_size=rows)


def parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    write_parquet(table, sink)
    return bytes(sink.getvalue())
