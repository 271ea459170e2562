"""Checks, before the first frame, for anything that would make a commit fail or change a stored value."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from recorder.errors import DatasetError
from recorder.meta.format.columns import conform, parquet_bytes, read_parquet, to_arrow
from recorder.meta.format.info import DISCARDED, INFO, STATS, Info
from recorder.meta.format.layouts.base import Layout
from recorder.meta.format.layouts.versions import layout_type
from recorder.meta.format.mends import Mends
from recorder.meta.format.modality import Modality
from recorder.meta.format.schema import CAPTURE_PREFIX, STANDARD, Feature, Schema
from recorder.meta.ledger.records import LEDGER, changed_scaling, readable_records
from recorder.writers.adoption import STRAYS
from recorder.writers.template import Template
from recorder.writers.workspace.folders import require_writable
from recorder.writers.workspace.workspace import Workspace

_NEW_FOLDER = "Record into another folder."
_LEDGER_TAIL_BYTES = 1_000_000


def preflight(workspace: Workspace, schema: Schema, template: Template, existing: Sequence[Layout]) -> Template:
    """Returns the template with each column's narrowest type: as declared, or as stored in the existing files."""
    layouts = {layout.root: layout for layout in existing}
    folders = {workspace.journals, workspace.stage}
    for root in (workspace.root, workspace.root / DISCARDED):
        layout = layouts.get(root) or layout_type(template.info.codebase_version)(root, template.info)
        folders.add(root / STRAYS)
        for file in (root / name for name in _next_files(layout)):
            folders.add(file.parent)
            if file.is_dir():
                raise DatasetError(f"{file} is a folder, where a file must be. Move it away.")
    for folder in sorted(folders):
        require_writable(workspace, folder)

    types = {key: feature.dtype for key, feature in template.columns.items()}
    for layout in existing:
        _require_same_columns(layout, template)
        for key, dtype in _stored_types(layout).items():
            if key in types and not holds(dtype, types[key]):
                types[key] = dtype
    return replace(template, types=types, notes=(*template.notes, *_notes(schema, types)))


def holds(dtype: str, other: str) -> bool:
    """Whether `dtype` can hold every value of the type `other` exactly."""
    if "string" in (dtype, other):
        return dtype == other
    return np.can_cast(other, dtype) and not (other.endswith("int64") and dtype.startswith("float"))


def require_whole_numbers_fit(schema: Schema, template: Template) -> None:
    """For the recorder, which would find an overflow only after the take. The Python writer checks each frame."""
    for key, stored in template.columns.items():
        wanted = schema.features.get(key, stored).dtype
        if "int" in wanted and not key.endswith(".stale") and not holds(stored.dtype, wanted):
            can_declare = stored.dtype == "int32" and not key.startswith(CAPTURE_PREFIX)
            remedy = "Give it `dtype: int32` in the profile, or record into another folder."
            raise DatasetError(
                f"The dataset stores {key} as {stored.dtype}, which cannot hold the profile's {wanted}. "
                f"{remedy if can_declare else _NEW_FOLDER}"
            )


def require_fit(schema: Schema, root: Path, info: Info, modality: Modality | None) -> None:
    if differences := schema.differences(info.fps, info.features, modality):
        mends = Mends(both=False, exact=False, free_names=schema.invented_names)
        mends.fps(info.fps, schema.fps)
        mends.features(info.features, schema.features)
        raise DatasetError(
            f"The dataset at {root} was recorded differently: {'; '.join(differences)}. {mends.resume_advice(root)}"
        )


def require_same_scaling(root: Path, scaling: Mapping[str, str]) -> None:
    """Compares with the latest kept take that a profile made. Nothing says what units another tool's episodes have."""
    records = {record.episode_index: record for record in readable_records(root, _LEDGER_TAIL_BYTES)}
    takes = [record for _, record in sorted(records.items()) if record.profile and record.reason is None]
    if takes and (change := changed_scaling(takes[-1].scaling, scaling)):
        part, old, new = change
        raise DatasetError(
            f"The dataset at {root} may have other units: {part} has {old} in its latest take, but {new} in the "
            "profile. Change it back, or convert the dataset with `recorder rebuild`. If the sender changed and the "
            "units are the same, record into another folder, and `recorder merge` the two."
        )


def _next_files(layout: Layout) -> Iterator[Path]:
    """At least one file in each folder that the next commits may write to."""
    info = layout.info
    yield from (INFO, STATS, LEDGER, *layout.list_files())
    if info.total_episodes and (last := layout.last_episode()):
        yield from last.files
    for index in (info.total_episodes, info.total_episodes + info.chunks_size):
        yield from layout.own_files(index)


def _require_same_columns(layout: Layout, template: Template) -> None:
    """`discarded/` must have the same columns as its dataset, because both receive the same rows."""
    here, wanted = layout.info, template.info
    for key in (here.columns.keys() - wanted.columns.keys() - STANDARD.keys()) | (here.stills.keys() ^ wanted.stills):
        raise DatasetError(f"{layout.root} and its dataset differ in {key}. Move that folder out of the dataset.")
    for key, feature in here.columns.items():
        if key.startswith(CAPTURE_PREFIX) and key.endswith((".stale", ".time_ns")) and not _is_number(feature):
            raise DatasetError(f"{layout.root} has {key}, but that column is not one number per row. {_NEW_FOLDER}")


def _is_number(feature: Feature) -> bool:
    return feature.is_numeric and feature.shape == (1,)


def _stored_types(layout: Layout) -> dict[str, str]:
    """New data files get the column types of the last data file. These may differ from the types in `info.json`."""
    columns = {key: f for key, f in layout.info.columns.items() if f.is_numeric or f.dtype == "string"}
    types = {key: feature.dtype for key, feature in columns.items()}
    if last := layout.last_episode():
        path = layout.root / last.data
        stored = read_parquet(path, schema_only=True).schema
        for key in (*columns, *layout.info.stills):
            if key not in stored.names and key not in STANDARD and not key.startswith(CAPTURE_PREFIX):
                raise DatasetError(f"{path} lacks the column {key}, which {INFO} declares. {_NEW_FOLDER}")
        for field in stored:
            if (dtype := _stored_type(field, columns.get(field.name), field.name in layout.info.stills)) is None:
                raise DatasetError(
                    f"{path} stores {field.name} as {field.type}, which does not fit what {INFO} declares. "
                    f"Correct one of them, or record into another folder."
                )
            if field.name in types and not holds(dtype, types[field.name]):
                types[field.name] = dtype
    for key in types.keys() & STANDARD:
        if not holds(types[key], needed := "float32" if key == "timestamp" else "int32"):
            raise DatasetError(f"{layout.root} stores {key} as {types[key]}, but new rows need {needed}. {_NEW_FOLDER}")
    return types


def _stored_type(field: pa.Field, declared: Feature | None, is_still: bool) -> str | None:
    """The dtype that this column stores exactly. None if a row of the declared type cannot be written to it."""
    if is_still:
        return "image" if pa.types.is_struct(field.type) or field.type in (pa.binary(), pa.large_binary()) else None
    if declared is None:
        return "null" if field.nullable else None
    sample = np.full((1, *declared.shape), *((0, declared.dtype) if declared.is_numeric else ("", object)))
    try:
        parquet_bytes(conform({field.name: to_arrow(sample, declared)}, pa.schema([field]), 1))
    except pa.ArrowException:
        return None
    kind = getattr(field.type, "storage_type", field.type)
    while hasattr(kind, "value_type"):
        kind = kind.value_type
    if not declared.is_numeric:
        return "string" if "string" in str(kind) else None
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return None
    dtype = pa.array([], kind).to_numpy(zero_copy_only=False).dtype.name  # `to_pandas_dtype` may need pandas
    if dtype.startswith("float") and "int" in declared.dtype and not holds(dtype, declared.dtype):
        return f"{declared.dtype.rstrip('0123456789')}{kind.bit_width // 2}"  # integers that the float holds exactly
    is_narrower = dtype.rstrip("0123456789") == declared.dtype.rstrip("0123456789")
    return dtype if is_narrower or holds(dtype, declared.dtype) else None


def _notes(schema: Schema, types: dict[str, str]) -> Iterator[str]:
    for key, asked in schema.features.items():
        if asked.dtype.startswith("float") and not holds(types.get(key, asked.dtype), asked.dtype):
            yield f"The dataset stores {key} as {types[key]}, so its {asked.dtype} values are rounded to that."
