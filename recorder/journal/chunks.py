"""MCAP chunks, laid out and taken apart in place. mcap's own classes copy a picture six times on its way to disk."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.records import Channel
from zlib_ng.zlib_ng import crc32  # nine times as quick as zlib's

from recorder.sources.protocols.payloads import LARGE_BYTES, Payload

RECORD_START = struct.Struct("<BQ")  # opcode and length
MESSAGE_START = struct.Struct("<HIQQ")  # channel, sequence, log time and publish time
_CHUNK_START = struct.Struct("<QQQIIQ")  # two times; size; checksum; no compression; the size again


class ChunkMaker:
    def __init__(self) -> None:
        self.size = 0
        self._times: list[int] = []
        self._gathered = bytearray()
        self._pieces: list[Payload | bytearray] = [self._gathered]

    def add_channel(self, channel: Channel) -> None:
        channel.write(record := RecordBuilder())
        self._add(bytes(record.end()))

    def add_message(self, channel: int, time_ns: int, *parts: Payload) -> None:
        self._times.append(time_ns)
        start = RECORD_START.pack(Opcode.MESSAGE, MESSAGE_START.size + sum(map(len, parts)))
        self._add(start + MESSAGE_START.pack(channel, 0, time_ns, time_ns), *parts)

    def pieces(self) -> list[Payload | bytearray]:
        """The whole record, to be written in this order."""
        checksum = 0
        for piece in self._pieces:
            checksum = crc32(piece, checksum)
        start = RECORD_START.pack(Opcode.CHUNK, _CHUNK_START.size + self.size)
        start += _CHUNK_START.pack(min(self._times), max(self._times), self.size, checksum, 0, self.size)
        return [start + self._pieces[0], *self._pieces[1:]]

    def _add(self, *parts: Payload) -> None:
        for part in parts:
            self.size += len(part)
            if len(part) < LARGE_BYTES:
                self._gathered += part
            else:
                self._gathered = bytearray()
                self._pieces += part, self._gathered


def records_of(chunk: bytes) -> Iterator[tuple[int, memoryview]]:
    """The opcode and content of each record in a chunk's body. Raises ValueError or struct.error if it is damaged."""
    *_, checksum, compression, size = _CHUNK_START.unpack_from(chunk)
    rest = memoryview(chunk)[_CHUNK_START.size :]
    # To mcap, a checksum that has been zeroed means that there is nothing to check.
    if compression or not rest or size != len(rest) or crc32(rest) != checksum:
        raise ValueError("a damaged chunk")
    while rest:
        opcode, length = RECORD_START.unpack_from(rest)
        end = RECORD_START.size + length
        yield opcode, rest[RECORD_START.size : end]
        rest = rest[end:]
