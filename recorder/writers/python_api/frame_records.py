"""What the Python writer's journal holds: msgpack records, each after its length and checksum."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgpack
from pydantic import BaseModel
from zlib_ng.zlib_ng import crc32

from recorder.meta.format.schema import Schema
from recorder.meta.ledger.records import Record

_START = struct.Struct("<II")


class EpisodeHeader(BaseModel):
    version: Literal[1] = 1
    dataset: Schema
    record: Record


class RowRecord(NamedTuple):
    """One row. Its raw images are at `offset` in the backlog file, until the journal has their encoded packets."""

    number: int
    task: str
    values: dict[str, Any]  # text, or an array's type and bytes
    images: dict[str, tuple[str, list[int]]]  # type and shape
    offset: int
    checksum: int


class PacketRecord(NamedTuple):
    camera: str
    row: int
    data: bytes
    is_keyframe: bool
    codec: str
    extradata: bytes


class VerdictRecord(NamedTuple):
    """If a journal has several verdicts, the last one applies."""

    reason: str | None
    rows: int


FrameRecord = EpisodeHeader | RowRecord | PacketRecord | VerdictRecord
_STORED_NAMES = {EpisodeHeader: "Header", RowRecord: "Row", PacketRecord: "Encoded", VerdictRecord: "Verdict"}
_KINDS: dict[str, Any] = {name: kind for kind, name in _STORED_NAMES.items()}


def pack(record: FrameRecord) -> bytes:
    fields = [record.model_dump_json()] if isinstance(record, EpisodeHeader) else record
    body: bytes = msgpack.packb([_STORED_NAMES[type(record)], *fields])
    return _START.pack(len(body), crc32(body)) + body


def read_record(descriptor: int, start: int) -> tuple[FrameRecord | None, int]:
    """The record at `start` (None if it is torn or damaged), and the offset of its end."""
    length, checksum = _START.unpack(os.pread(descriptor, _START.size, start).ljust(_START.size, b"\0"))
    end = start + _START.size + length
    body = os.pread(descriptor, length, start + _START.size) if end <= os.fstat(descriptor).st_size else b""
    if not body or crc32(body) != checksum:
        return None, end
    kind, *fields = msgpack.unpackb(body)
    return (EpisodeHeader.model_validate_json if kind == "Header" else _KINDS[kind])(*fields), end


def checksum_of(images: Iterable[Any]) -> int:
    checksum = 0
    for image in images:
        checksum = crc32(image, checksum)
    return checksum
