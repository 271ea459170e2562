"""Writes one journal as an MCAP file."""

from __future__ import annotations

import fcntl
import io
import shutil
import struct
import time
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import msgpack
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.records import Channel, DataEnd, Footer, Header, McapRecord, Schema
from mcap.writer import MCAP0_MAGIC
from zlib_ng.zlib_ng import crc32

from recorder.journal.messages import LARGE_BYTES, pack_message
from recorder.journal.records import HEADER_TOPIC, MARK_TOPIC, PAYLOAD_ENCODING, Item, RawMessage, TakeHeader
from recorder.sources.protocols.payloads import Payload
from recorder.sources.schemas import schema_of
from recorder.writers.workspace.disk_budget import is_full

T = TypeVar("T")
_CHUNK_BYTES = 2**19  # a raw image gets a chunk to itself, which is faster to copy and to read back
_MESSAGE = struct.Struct("<BQHIQQ")  # opcode, length, channel, sequence number and two times
_CHUNK = struct.Struct("<BQQQQIIQ")  # opcode, length, two times, size, checksum, no compression and the size again
_RECORD_START_BYTES = 9  # the opcode and the length, which the length leaves out


def _serialised(*records: McapRecord) -> bytes:
    builder = RecordBuilder()
    for record in records:
        record.write(builder)
    return bytes(builder.end())


class JournalFile:
    """The file is locked while it is open. The lock tells the builder that the take is still being recorded.

    It packs the chunks itself, because mcap's writer copies each image and has a slow checksum.
    """

    def __init__(self, path: Path, can_wait: Callable[[], bool]) -> None:
        self._can_wait = can_wait
        self._channels: dict[object, int] = {}  # by topic, or by source and schema
        self._packer = msgpack.Packer()
        self._pieces: list[Payload] = []  # of the open chunk
        self._times_ns: list[int] = []
        self._size = 0
        self._create(path, lambda: self.write(MCAP0_MAGIC + _serialised(Header(profile="", library="teleop-recorder"))))

    def keep_at(self, path: Path) -> None:
        """Call this after the dataset has moved. If the file did not move with it, copies the file to `path`."""
        if not path.exists():
            with self._file as deleted:
                deleted.seek(0)
                self._create(path, lambda: shutil.copyfileobj(deleted, self))

    def add(self, items: list[Item]) -> None:
        for item in items:
            if isinstance(item, RawMessage):
                frames = item.frames if schema_of(item.frames) is None else item.frames[1:]
                pieces = pack_message(item.samples, frames, self._packer)
                self._add_message(self._channel_of(item), item.received_ns, *pieces)
            elif isinstance(item, TakeHeader):
                for topic in (HEADER_TOPIC, MARK_TOPIC, *item.setup.profile.sources):
                    self._add_channel(topic, topic, "json" if topic in (HEADER_TOPIC, MARK_TOPIC) else "msgpack")
                for message in items:  # so that a damaged chunk of the lead-in takes no schema with it
                    if isinstance(message, RawMessage):
                        self._channel_of(message)
                self._add_message(HEADER_TOPIC, item.start_ns, item.model_dump_json().encode())
                self._end_chunk()  # so that a torn first image does not destroy the header
            else:
                self._add_message(MARK_TOPIC, item.at_ns, item.model_dump_json(exclude_defaults=True).encode())
        self._end_chunk()

    def finish(self) -> None:
        no_summary = Footer(summary_start=0, summary_offset_start=0, summary_crc=0)
        self.write(_serialised(DataEnd(data_section_crc=0), no_summary) + MCAP0_MAGIC)

    def write(self, data: Payload) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._retry_while_full(partial(self._file.write, rest)) :]

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        self._file.close()

    def _create(self, path: Path, begin: Callable[[], None]) -> None:
        unlocked = path.with_suffix(".new")
        self._file: io.FileIO = self._retry_while_full(lambda: unlocked.open("w+b", buffering=0))
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self._retry_while_full(partial(unlocked.rename, path))
            begin()
        except OSError:
            self.close()  # otherwise the builder would wait for this journal for ever
            raise

    def _channel_of(self, message: RawMessage) -> object:
        """Its key in `_channels`."""
        if (schema := schema_of(message.frames)) is None:
            return message.source
        if (key := (message.source, schema.key)) not in self._channels:
            number = len(self._channels) + 1  # 0 means no schema
            self._add_record(Schema(id=number, name=schema.name, encoding=schema.encoding, data=schema))
            self._add_channel(key, message.source, "msgpack", number, {PAYLOAD_ENCODING: schema.message_encoding})
        return key

    def _add_channel(
        self, key: object, topic: str, encoding: str, schema_id: int = 0, about: dict[str, str] | None = None
    ) -> None:
        number = self._channels[key] = len(self._channels) + 1
        self._add_record(
            Channel(id=number, topic=topic, message_encoding=encoding, metadata=about or {}, schema_id=schema_id)
        )

    def _add_record(self, record: McapRecord) -> None:
        self._pieces.append(data := _serialised(record))
        self._size += len(data)

    def _add_message(self, channel: object, time_ns: int, *pieces: Payload) -> None:
        size = _MESSAGE.size + sum(map(len, pieces))
        start = _MESSAGE.pack(Opcode.MESSAGE, size - _RECORD_START_BYTES, self._channels[channel], 0, time_ns, time_ns)
        self._pieces += (start, *pieces)
        self._times_ns.append(time_ns)
        self._size += size
        if self._size > _CHUNK_BYTES:
            self._end_chunk()

    def _end_chunk(self) -> None:
        """Without a checksum, the zeros that a power cut leaves would be read as data."""
        if not self._times_ns:
            return
        blocks: list[Payload] = []
        for is_large, group in groupby(self._pieces, lambda piece: len(piece) >= LARGE_BYTES):
            pieces = list(group)
            blocks += pieces if is_large else [b"".join(pieces)]
        checksum, size, span_ns = 0, self._size, (min(self._times_ns), max(self._times_ns))
        for block in blocks:
            checksum = crc32(block, checksum)
        self._pieces, self._times_ns, self._size = [], [], 0
        length = _CHUNK.size - _RECORD_START_BYTES + size
        start = _CHUNK.pack(Opcode.CHUNK, length, *span_ns, size, checksum, 0, size)
        for block in (start + blocks[0], *blocks[1:]):
            self.write(block)

    def _retry_while_full(self, attempt: Callable[[], T]) -> T:
        """While the disk is full, messages wait in memory until someone frees space or the recording ends."""
        while True:
            try:
                return attempt()
            except OSError as error:
                if not is_full(error) or not self._can_wait():
                    raise
                time.sleep(0.2)
