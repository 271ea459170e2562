"""The sources and options of each export, merge and gathering. They name local paths, so a push leaves them out."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, BaseModel, JsonValue, ValidationError
from pydantic_core import to_jsonable_python

from recorder.dataset.columns.changes import ColumnChanges
from recorder.dataset.query.fields import folder_of
from recorder.dataset.query.rates import success_of
from recorder.dataset.read.dataset import Dataset, Episode

HISTORY = Path("meta/recorder/history.jsonl")
_FLAGS = {"version": "format"}


class UsedSource(BaseModel):
    path: str
    takes: int  # that it gave


class HistoryLine(BaseModel):
    at: AwareDatetime
    sources: list[UsedSource]
    options: dict[str, JsonValue]  # those that were given
    failures_left_out: int = 0  # they were set aside, so the result's success rate lacks them


def history_line(
    request: Any, sources: Sequence[Dataset], written: Sequence[Episode], left_out: Sequence[Episode] = ()
) -> bytes:
    counts = Counter(map(folder_of, written))
    used = [UsedSource(path=str(source.root), takes=counts[source.root]) for source in sources]
    line = HistoryLine(at=datetime.now(timezone.utc), sources=used, options=options_of(request))
    line.failures_left_out = success_of(left_out)["failures"]
    return line.model_dump_json().encode() + b"\n"


def read_history(root: Path) -> list[HistoryLine]:
    """Oldest first. Skips damaged lines."""
    found = []
    for line in (root / HISTORY).read_bytes().splitlines() if (root / HISTORY).is_file() else ():
        with suppress(ValidationError):
            found.append(HistoryLine.model_validate_json(line))
    return found


def options_of(request: Any) -> dict[str, Any]:
    """The options of an `ExportRequest` that are set, as JSON."""
    return dict(request.given or _given(request))


def show_options(options: Mapping[str, object]) -> str:
    flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    shown = (flag if v is True else f"{flag} {json.dumps(v, ensure_ascii=False)}" for flag, v in flags.items())
    return " ".join(shown)


def _given(options: Any) -> Iterator[tuple[str, Any]]:
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if field.name == "sources":
            continue
        if field.name == "episodes":
            value = [f"{'discarded/' * each.dataset.holds_discards}{each.index}" for each in value or ()]
        if isinstance(value, ColumnChanges):
            yield from to_jsonable_python(value.described(), fallback=str).items()
        elif isinstance(value, BaseModel):
            yield from value.model_dump(mode="json", exclude_defaults=True).items()
        elif value:
            yield _FLAGS.get(field.name, field.name), to_jsonable_python(value, fallback=str)
