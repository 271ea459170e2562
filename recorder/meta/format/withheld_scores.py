"""Withholds a score file from LeRobot, and keeps its rows.

LeRobot gives full weight to a frame that has no score or NaN, and fetches a missing file from the Hub. But it stops at
an unknown schema version, which it prints, and before 0.7 at a missing column. So that is where the mark goes.
"""

from __future__ import annotations

import json
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any

import pyarrow as pa

from recorder.meta.format.score_files import DEFAULT_SCORES, OLD_SCORES

_VERSION_KEY, _INFO_KEY = b"lerobot.scores.schema_version", b"lerobot.scores.info"
DATASET_KEY = b"lerobot.scores.dataset"
_KEY = b"teleop-recorder.withheld"
_OLD_PREFIX, _WITHHELD_PREFIX = "progress_", "progress_withheld_until_annotated_again_"


class Withheld(Enum):
    INCOMPLETE = "some frames have no score"  # ends when those frames are scored or gone
    OUTDATED = "some scores are for another task text, or from another model"  # ends only with a new file


def why_withheld(schema: pa.Schema) -> Withheld | None:
    name = (schema.metadata or {}).get(_KEY)
    return None if name is None else Withheld.__members__.get(name.decode(errors="replace"), Withheld.OUTDATED)


def with_mark(schema: pa.Schema, why: Withheld | None) -> pa.Schema:
    """The schema of the same file, withheld for this reason. With None, the schema that LeRobot accepts."""
    if why is why_withheld(schema):
        return schema
    metadata = {key: value for key, value in (schema.metadata or {}).items() if key != _KEY}
    fields = [field.with_name(field.name.replace(_WITHHELD_PREFIX, _OLD_PREFIX, 1)) for field in schema]
    if _VERSION_KEY in metadata:
        note = f", but withheld: {why.value}. Run `recorder annotate` again" if why else ""
        metadata[_VERSION_KEY] = metadata[_VERSION_KEY].partition(b",")[0] + note.encode()
    elif why:
        fields = [field.with_name(field.name.replace(_OLD_PREFIX, _WITHHELD_PREFIX, 1)) for field in fields]
    return pa.schema(fields, metadata | ({_KEY: why.name.encode()} if why else {}))


def provenance(schema: pa.Schema) -> dict[str, Any]:
    """What the file says of the run that wrote it."""
    metadata = schema.metadata or {}
    with suppress(KeyError, ValueError, TypeError, RecursionError):
        return dict(json.loads(metadata[_INFO_KEY])["provenance"])
    model = metadata.get(b"reward_model_path")  # all that the older file says
    return {} if model is None else {"reward_model_path": model.decode(errors="replace") or None}


def is_from_default_scorer(schema: pa.Schema) -> bool:
    return provenance(schema).get("reward_model_path", "") is None


def must_be_whole(name: Path, schema: pa.Schema) -> bool:
    """True for the default scores and for SARM's. Other scores may cover only some episodes on purpose."""
    if name == DEFAULT_SCORES and is_from_default_scorer(schema):
        return True
    return any(column.startswith(_OLD_PREFIX if name == OLD_SCORES else "sarm.") for column in schema.names)


def with_totals(schema: pa.Schema, episodes: int, frames: int) -> pa.Schema:
    metadata = dict(schema.metadata or {})
    with suppress(KeyError, ValueError, TypeError):  # LeRobot's older file has no totals. Damaged ones stay
        totals = {"total_episodes": episodes, "total_frames": frames}
        metadata[DATASET_KEY] = json.dumps(json.loads(metadata[DATASET_KEY]) | totals).encode()
    return schema.with_metadata(metadata)
