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
    """Its pictures lie one after another in the backlog file, until the journal has them encoded."""

    number: int
    task: str
    values: dict[str, Any]  # text, or an array's type and bytes
    pictures: dict[str, tuple[str, list[int]]]  # type and shape
    offset: int
    checksum: int


class Encoded(NamedTuple):
    camera: str
    row: int
    data: bytes
    is_keyframe: bool
    codec: str
    extradata: bytes


class Verdict(NamedTuple):
    """A later one replaces an earlier one."""

    reason: str | None
    rows: int


Item = EpisodeHeader | RowRecord | Encoded | Verdict
_STORED_NAMES = {EpisodeHeader: "Header", RowRecord: "Row", Encoded: "Encoded", Verdict: "Verdict"}
_KINDS: dict[str, Any] = {name: kind for kind, name in _STORED_NAMES.items()}


def pack(item: Item) -> bytes:
    fields = [item.model_dump_json()] if isinstance(item, EpisodeHeader) else item
    body: bytes = msgpack.packb([_STORED_NAMES[type(item)], *fields])
    return _START.pack(len(body), crc32(body)) + body


def read_item(descriptor: int, start: int) -> tuple[Item | None, int]:
    """With where it ends. None if it is torn or damaged."""
    length, checksum = _START.unpack(os.pread(descriptor, _START.size, start).ljust(_START.size, b"\0"))
    end = start + _START.size + length
    body = os.pread(descriptor, length, start + _START.size) if end <= os.fstat(descriptor).st_size else b""
    if not body or crc32(body) != checksum:
        return None, end
    kind, *fields = msgpack.unpackb(body)
    return (EpisodeHeader.model_validate_json if kind == "Header" else _KINDS[kind])(*fields), end


def checksum_of(pictures: Iterable[Any]) -> int:
    checksum = 0
    for picture in pictures:
        checksum = crc32(picture, checksum)
    return checksum
