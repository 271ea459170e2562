"""A wire message's form in a journal: the msgpack of `[times, frames]`, written and read without copying pictures."""

from __future__ import annotations

import struct

import msgpack

from recorder.journal.records import RawMessage
from recorder.sources.protocols.payloads import LARGE_BYTES, Payload

_BIN_32, _BIN_32_START = 0xC6, struct.Struct(">BI")  # the library can neither pack nor unpack bytes in place


def pack_wire(wire: RawMessage, packer: msgpack.Packer) -> list[Payload]:
    """In parts."""
    if len(wire.frames[-1]) < LARGE_BYTES and len(whole := packer.pack((wire.times, wire.frames))) < LARGE_BYTES:
        return [whole]
    parts = [packer.pack_array_header(2) + packer.pack(wire.times) + packer.pack_array_header(len(wire.frames))]
    for frame in wire.frames:
        parts += _BIN_32_START.pack(_BIN_32, len(frame)), frame
    return parts


def unpack_wire(source: str, received_ns: int, packed: memoryview) -> RawMessage:
    if len(packed) < LARGE_BYTES:
        return RawMessage(source, received_ns, *msgpack.unpackb(packed))
    head = msgpack.Unpacker()
    head.feed(packed[:LARGE_BYTES])
    _, times, count = head.read_array_header(), head.unpack(), head.read_array_header()
    frames: list[Payload] = []
    rest = packed[head.tell() :]
    for _ in range(count):
        end = _BIN_32_START.size + _BIN_32_START.unpack_from(rest)[1]
        frames.append(rest[_BIN_32_START.size : end])
        rest = rest[end:]
    return RawMessage(source, received_ns, times, frames)
