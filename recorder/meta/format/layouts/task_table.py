"""The encoding of v3.0's `meta/tasks.parquet`, for `LayoutV3`."""

import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.format.columns import is_whole, parquet_bytes

_TEXT_COLUMNS = ("task", "__index_level_0__")
# LeRobot takes each prompt from the pandas index; without this, every prompt becomes "0", "1"...
_PANDAS_METADATA = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
        for name, kind, dtype in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ],
}


def encode_tasks(tasks: Mapping[int, str]) -> bytes:
    table = pa.table({"task_index": list(tasks), "task": list(tasks.values())})
    return parquet_bytes(table.replace_schema_metadata({"pandas": json.dumps(_PANDAS_METADATA)}))


def decode_tasks(table: pa.Table, path: Path) -> dict[int, str]:
    text = next((name for name in _TEXT_COLUMNS if name in table.column_names), None)
    if text is None or "task_index" not in table.column_names:
        raise DatasetError(f"{path} holds no task text. Restore it, or use another folder.")
    tasks = list(zip(table["task_index"].to_pylist(), table[text].to_pylist(), strict=True))
    if not all(is_whole(number) and isinstance(task, str) for number, task in tasks):
        raise DatasetError(f"{path} must hold a number and a text in each row. Restore it.")
    return {int(number): task for number, task in tasks}


def has_pandas_index(table: pa.Table) -> bool:
    return (table.schema.pandas_metadata or {}).get("index_columns") in [[name] for name in _TEXT_COLUMNS]
