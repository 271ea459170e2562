"""Finds the people, notes and local paths that a dataset's metadata would publish."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recorder.errors import DatasetError

_PERSON_KEY = re.compile(r"operator|user_?name|annotator|reviewer|author|^user$", re.IGNORECASE)
_PATH_KEY = re.compile(r"(^|[_.-])(path|dir|folder|root|file|checkpoint)s?$", re.IGNORECASE)
_TEMPLATES = {"data_path", "video_path"}
_PATH = re.compile(r"""(?:^|(?<=[\s"'`=(\[,])|(?<=file://))(?:~\w*/|/|[A-Za-z]:[\\/]|\\\\)[\w.][^\s"'`,)\]]*""")
_PACKED = {"pixels", "sample", "checksums"}  # base64, which can start with a slash, and digests


@dataclass
class Mentions:
    """Maps each text to the files that contain it."""

    operators: dict[str, set[str]] = field(default_factory=dict)
    paths: dict[str, set[str]] = field(default_factory=dict)
    notes: dict[str, set[str]] = field(default_factory=dict)


def find_mentions(files: Mapping[str, Path]) -> Mentions:
    """`files` must be the copies that will be sent."""
    found = Mentions()
    for name, path in files.items():
        try:
            for key, text in (pair for document in _documents(name, path) for pair in _texts("", document)):
                if _PERSON_KEY.search(key):
                    found.operators.setdefault(text, set()).add(name)
                if key == "note":
                    found.notes.setdefault(text, set()).add(name)
                whole = _PATH.match(text) or (_PATH_KEY.search(key) and key not in _TEMPLATES)
                for local in [text] if whole and "\n" not in text else _PATH.findall(text):
                    found.paths.setdefault(local, set()).add(name)
        except (ValueError, RecursionError, pa.ArrowException):
            raise DatasetError(f"{name} is damaged. Fix it, or move it out of the dataset.") from None
    return found


def _documents(name: str, path: Path) -> Iterator[object]:
    if name.endswith(".json"):
        yield json.loads(path.read_bytes())
    elif name.endswith(".jsonl") and not name.endswith("episodes_stats.jsonl"):
        with path.open("rb") as lines:
            yield from (json.loads(line) for line in lines if line.strip())
    elif name.endswith(".parquet"):
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            for key, value in (schema.metadata or {}).items():
                yield {key.decode(): json.loads(value) if value.startswith(b"{") else value.decode(errors="replace")}
            text_columns = [column.name for column in schema if "string" in str(column.type)]
            yield from (batch.to_pydict() for batch in file.iter_batches(columns=text_columns))
    elif name.endswith(".md"):
        yield path.read_text("utf-8-sig")


def _texts(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.strip():
        yield key, value
    elif isinstance(value, dict):
        for inner, item in value.items():
            if inner not in _PACKED:
                yield from _texts(key if inner == "name" else inner, item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(key, item)
