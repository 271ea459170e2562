"""The ledger: our metadata about each episode, one JSON line each. LeRobot would erase it from `info.json`."""

from __future__ import annotations

import json
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import BinaryIO, Literal
from urllib.parse import quote

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from recorder.errors import DatasetError
from recorder.meta.calibration import Calibration
from recorder.meta.collection import CollectionInfo
from recorder.meta.labels import Labels
from recorder.meta.ledger.content import Content
from recorder.meta.ledger.excerpt import Excerpt
from recorder.meta.ledger.measures import Measures

LEDGER = Path("meta/recorder/ledger.jsonl")
UNMATCHED = Path("meta/recorder/unmatched.jsonl")  # records whose episode another tool removed or shortened
RAW = Path("raw")  # each take's messages, as they arrived
VERSION = 1
HEADER = json.dumps({"ledger": VERSION}).encode() + b"\n"

REASONS = ("operator", "redo", "failure", "interrupted", "recovered", "outage", "disk_full", "damaged", "flagged")
NEVER = datetime.fromtimestamp(0, timezone.utc)  # the date of a label that has none

Verdict = Literal["kept", "discarded"]


def new_id() -> str:
    """An id starts with a letter, so that it is never mistaken for an episode number."""
    return "t" + secrets.token_hex(6)


def is_raw_file(name: Path) -> bool:
    """Whether we named the file. Anything else in a folder called `raw` is the user's."""
    return name.parent == RAW and re.fullmatch(r"[te][0-9a-f]{12}(-\d+-\d+)?\.mcap", name.name) is not None


class StreamHealth(BaseModel):
    """What went wrong with one stream during one take. All but `stale_rows` count messages."""

    lost: int = 0  # gaps in the sender's counter
    rejected: int = 0  # malformed, or an image that would not decode
    dropped: int = 0  # the disk fell too far behind
    clock_steps: int = 0
    stale_rows: int = 0


class RawLink(BaseModel):
    """Ties `raw/<id>.mcap` to an episode's content. Once the rows are changed, the file no longer explains them."""

    rows: str  # `Content.rows` when the link was made
    first_row: int = 0  # of the rows that the file lists; over 0 if the episode's start was cut off
    is_converted: bool = False  # an export changed the rate or the images' size, which the file does not know
    renamed: dict[str, str | None] = {}  # today's key of each feature that had another; None if it was dropped

    def key_now(self, key: str) -> str | None:
        """What the dataset calls a feature that the file's profile made. None if it no longer has it."""
        return self.renamed.get(key, None if key in self.renamed.values() else key)


class ImportedFrom(BaseModel):
    """The recording that an episode was imported from."""

    file: str
    part: str = ""  # which demonstration, if the file holds several
    span_ns: tuple[int, int | None] | None = None  # of a cut, since the recording's first message
    content: str  # a digest of the recording's bytes
    rows: str  # a digest of the episode, as it was imported
    state: str = ""  # only on a recording's last take: a digest of its files' paths, sizes and times


class Advice(BaseModel):
    """A warning that holds only for the moment: a rig's flaw when it is first seen, or an odd picture."""

    text: str
    remedy: str
    spoken: str
    camera: str | None = None


class Record(BaseModel):
    # The defaults are factories, because pydantic takes longer to copy a plain `[]` than to parse the field.
    model_config = ConfigDict(extra="allow")

    id: str
    episode_index: int = -1  # set by the commit
    length: int = 0
    reason: str | None = None  # why it was discarded; None if kept
    goes_on: bool = False  # the take reached its length limit, and its next part is another episode
    recorded_at: datetime | None = None  # in the station's time zone; 0.1.0 wrote UTC
    profile: str | None = None
    imported: ImportedFrom | None = None
    collection: CollectionInfo = Field(default_factory=CollectionInfo)
    script_config: dict[str, JsonValue] = Field(default_factory=dict)
    labels: Labels = Field(default_factory=Labels)
    health: dict[str, StreamHealth] = Field(default_factory=dict)
    # What its data lacks for good, such as a slow camera's images. No edit removes them.
    problems: list[str] = Field(default_factory=list)
    latencies_s: dict[str, float] = Field(default_factory=dict)  # each stream's `latency_s`, unless it was 0
    scaling: dict[str, str] = Field(default_factory=dict)  # the `scale` and `offset` of each part that had any
    calibration: dict[str, Calibration] = Field(default_factory=dict)  # by the camera's feature
    raw: RawLink | None = None
    excerpt: Excerpt | None = None  # set by an export that cuts rows
    non_finite: dict[str, int] = Field(default_factory=dict)  # rows with NaN or infinity, by feature
    pixels: dict[str, str] = Field(default_factory=dict)  # a packed histogram for each camera
    measures: Measures | None = None
    warnings: list[str] = Field(default_factory=list)  # the quality warnings at recording time
    advice: list[Advice] = Field(default_factory=list, exclude=True)  # from its commit. It is said, and not stored
    content: Content | None = None
    earlier_rows: list[str] = Field(default_factory=list)  # `Content.rows` before each reshape of state or action
    checksums: dict[str, str] = Field(default_factory=dict)  # of each video, as it was recorded
    # When `verdict`, `task`, `rows` or a label last changed, for merges.
    edited: dict[str, AwareDatetime] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _drop_old_jumps(self) -> Record:
        """Many were impacts or sounds. `check`, `annotate` and the review page measure such a take again."""
        if self.warnings and self.measures and not self.measures.is_current:
            self.warnings = [warning for warning in self.warnings if not warning.endswith(" jumped")]
        return self

    @property
    def verdict(self) -> Verdict:
        return "kept" if self.reason is None else "discarded"

    @property
    def problems_and_warnings(self) -> list[str]:
        return [*self.problems, *self.warnings, *(each.text for each in self.advice)]

    @property
    def has_own_id(self) -> bool:
        """Whether we recorded the take. Other episodes have a derived id, which is unique only within one dataset."""
        return self.id.startswith("t")

    @property
    def is_piece(self) -> bool:
        return bool(self.excerpt and self.excerpt.pieces)

    @property
    def take(self) -> str:
        """The id of the take that the episode is, or is a piece of."""
        return self.excerpt.take if self.excerpt and self.is_piece else self.id

    @property
    def raw_file(self) -> Path:
        """Relative to the folder that holds the episode. An id in a foreign ledger may be any text."""
        return RAW / f"{quote(self.id, safe='')}.mcap"

    @property
    def raw_link_fits(self) -> bool:
        return bool(self.raw and self.content and self.raw.rows == self.content.rows)

    def amended(self, changes: Mapping[str, object], at: datetime | None = None, also: str | None = None) -> Record:
        """A copy with these fields replaced. `edited` gets the time of each changed verdict or label, and of `also`."""
        new = Record.model_validate(dict(self) | dict(changes))
        changed = [name for name in Labels.model_fields if getattr(new.labels, name) != getattr(self.labels, name)]
        changed += filter(None, ["verdict" if new.reason != self.reason else None, also])
        new.edited = new.edited | dict.fromkeys(changed, at or datetime.now(timezone.utc))
        return new

    def non_finite_note(self) -> str | None:
        if not self.non_finite:
            return None
        found = ", ".join(f"{rows} rows of {key}" for key, rows in self.non_finite.items())
        effect = "They are stored as sent, and left out of the statistics."
        return f"Take {self.id} has NaN or infinity in {found}. {effect}"

    def line(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode() + b"\n"


class Committed(BaseModel):
    """A take is on disk, synced, and readable by LeRobot."""

    event: Literal["committed"] = "committed"
    take: str
    verdict: Verdict
    reason: str | None
    episode_index: int  # in the dataset that holds it
    frames: int
    problems: list[str] = []

    @classmethod
    def of(cls, record: Record) -> Committed:
        return cls(
            take=record.id,
            verdict=record.verdict,
            reason=record.reason,
            episode_index=record.episode_index,
            frames=record.length,
            problems=record.problems,
        )

    def problem_notes(self) -> list[str]:
        return [problem_note(self.episode_index, problem) for problem in self.problems if self.verdict == "kept"]


def changed_scaling(old: Mapping[str, str], new: Mapping[str, str]) -> tuple[str, str, str] | None:
    """The first part that is scaled differently, with its old and its new scaling."""
    none = "no scale or offset"
    parts = (part for part in {**old, **new} if old.get(part) != new.get(part))
    return next(((part, old.get(part, none), new.get(part, none)) for part in parts), None)


def problem_note(episode_index: int, problem: str) -> str:
    return f"Episode {episode_index}: {problem.rstrip('.')}."


def is_header(line: bytes) -> bool:
    return line.decode("utf-8-sig", "replace").strip() == HEADER.decode().strip()


def readable_records(root: Path, last_bytes: int | None = None) -> Iterator[Record]:
    """Yields the records in the order written, from the whole ledger or its end. Skips damaged lines."""
    return _records_in(root / LEDGER, last_bytes)


def read_unmatched(root: Path) -> list[Record]:
    return list(_records_in(root / UNMATCHED)) if (root / UNMATCHED).is_file() else []


def _records_in(path: Path, last_bytes: int | None = None) -> Iterator[Record]:
    with suppress(FileNotFoundError), path.open("rb") as lines:
        lines.seek(max(0, lines.seek(0, os.SEEK_END) - last_bytes) if last_bytes else 0)
        for line in lines:
            with suppress(ValidationError):
                yield Record.model_validate_json(line)


def read_ledger(root: Path) -> dict[int, Record]:
    """Records by episode number. A later line replaces an earlier one with its number."""
    if not (path := root / LEDGER).exists():
        return {}
    with path.open("rb") as file:
        return {record.episode_index: record for _, record in checked_lines(file, path)}


def checked_lines(file: BinaryIO, path: Path) -> Iterator[tuple[bytes, Record]]:
    """Each line of the ledger at `path`, with its record. Raises at a damaged line."""
    if not is_header(next(file, HEADER)):
        raise DatasetError(f"{path} is not a version {VERSION} ledger. If a newer recorder wrote it, upgrade.")
    for number, line in enumerate(file, 2):
        try:
            if line.strip():
                yield line, Record.model_validate_json(line)
        except ValidationError:
            if line.endswith(b"\n"):  # otherwise a commit is writing it just now
                raise DatasetError(f"{path}, line {number} is damaged. Fix or remove that line.") from None
