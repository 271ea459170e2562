"""Reads a journal that is still being written, is finished, or was cut short by a crash."""

from __future__ import annotations

import fcntl
import mmap
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, McapError
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import MAGIC_SIZE, breakup_chunk
from zlib_ng.zlib_ng import crc32  # faster than the zlib function that mcap uses

from recorder.files import has_data_from
from recorder.journal.messages import unpack_message
from recorder.journal.records import HEADER_TOPIC, MARK_TOPIC, PAYLOAD_ENCODING, Item, Mark, RawMessage, TakeHeader
from recorder.meta.profile.rig import STORED, Stream
from recorder.sources.schemas import SchemaFrame, schema_frame

_MAX_RECORD_BYTES = 2**27
_UNCACHE_EVERY_BYTES = 2**24
_RECORD_START = struct.Struct("<BQ")  # opcode and length
# Opcode, length and two times; size; checksum; no compression; the size again.
_CHUNK_START = re.compile(rb"\x06.{24}(.{8}).{4}\x00{4}\1", re.DOTALL)
_DAMAGE = (McapError, ValueError, struct.error)


class JournalReader:
    """Finds the chunks itself, because mcap's reader silently skips zeros and cannot continue after damage."""

    def __init__(self, path: Path, wait: Callable[[], None]) -> None:
        self._path = path
        self._wait = wait  # called when the reader has caught up with the writer
        self._topics: dict[int, str] = {}
        self._schemas: dict[int, Schema] = {}
        self._first_frames: dict[int, SchemaFrame] = {}  # by channel
        self._streams_of_version_1: dict[str, Stream] | None = None
        self._uncached = 0
        self.damaged = False  # some data could not be read; a torn last chunk does not count

    def chunks(self) -> Iterator[list[Item]]:
        """The items of each intact chunk. No list is empty."""
        with self._path.open("rb") as self._file:
            for records in self._intact_chunks():
                if items := list(self._items(records)):
                    yield items
                    if isinstance(items[-1], Mark) and items[-1].kind == "end":
                        return

    def _intact_chunks(self) -> Iterator[list[McapRecord]]:
        start, torn_at = MAGIC_SIZE, None
        while True:
            try:
                records = self._read_chunk(start)
            except _DAMAGE:
                torn_at = torn_at or start
                if (found := self._chunk_after(start)) is None:
                    self.damaged = self.damaged or self._has_data_after_record(torn_at)
                    return
                start = found
            else:
                start = self._file.tell()
                self.damaged = torn_at is not None
                self._uncache(start)
                yield records

    def _uncache(self, end: int) -> None:
        """Raw cameras write 100 MB a second. That would push everything else out of the page cache."""
        if end - self._uncached > _UNCACHE_EVERY_BYTES and sys.platform == "linux":
            os.posix_fadvise(self._file.fileno(), 0, end, os.POSIX_FADV_DONTNEED)
            self._uncached = end

    def _read_chunk(self, start: int) -> list[McapRecord]:
        """The records inside the chunk at `start`. The file's own header, which comes first, has none."""
        self._file.seek(start)
        opcode, length = _RECORD_START.unpack(self.read(_RECORD_START.size))
        if start == MAGIC_SIZE and opcode == Opcode.HEADER:
            self.read(length)
            return []
        if start == MAGIC_SIZE or opcode != Opcode.CHUNK:
            raise ValueError("an unexpected record")
        chunk = Chunk.read(stream := ReadDataStream(cast("IO[bytes]", self)))
        # mcap's own check would accept a checksum that has been zeroed.
        if stream.count != length or chunk.compression or not chunk.data or crc32(chunk.data) != chunk.uncompressed_crc:
            raise ValueError("a damaged chunk")
        chunk.data = cast("bytes", memoryview(chunk.data))  # so that mcap slices the messages without copying them
        return breakup_chunk(chunk)

    def read(self, size: int) -> bytes:
        """The stream that mcap reads from. Waits for all `size` bytes as long as the journal has a writer."""
        if size > _MAX_RECORD_BYTES:
            raise ValueError("a damaged length")
        data = self._file.read(size)
        while len(data) < size:
            live = self._has_writer()  # before the read, so that the writer's last bytes are not missed
            data += self._file.read(size - len(data))
            if len(data) < size:
                if not live:
                    raise EndOfFile
                self._wait()
        return data

    def _has_writer(self) -> bool:
        try:
            fcntl.flock(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def _chunk_after(self, start: int) -> int | None:
        while self._has_writer():
            self._wait()
        if self._file.seek(0, os.SEEK_END) <= start:
            return None
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = _CHUNK_START.search(content, start + 1)
            return found.start() if found else None

    def _has_data_after_record(self, start: int) -> bool:
        prefix = os.pread(self._file.fileno(), _RECORD_START.size, start)
        opcode, length = _RECORD_START.unpack(prefix.ljust(_RECORD_START.size, b"\0"))
        length = length if opcode and length <= _MAX_RECORD_BYTES else 0
        return has_data_from(self._file.fileno(), start + _RECORD_START.size + length)

    def _items(self, records: list[McapRecord]) -> Iterator[Item]:
        for record in records:
            if isinstance(record, Schema):
                self._schemas[record.id] = replace(record, data=bytes(record.data))
            elif isinstance(record, Channel):
                self._add_channel(record)
            elif isinstance(record, Message) and (topic := self._topics.get(record.channel_id)):
                if topic == HEADER_TOPIC:
                    header = TakeHeader.model_validate_json(bytes(record.data), context=STORED)
                    self._streams_of_version_1 = header.setup.profile.streams() if header.version == 1 else None
                    yield header
                elif topic == MARK_TOPIC:
                    yield Mark.model_validate_json(bytes(record.data))
                else:
                    samples, frames = unpack_message(record.data)
                    if streams := self._streams_of_version_1:  # it has only times, with the latency taken off
                        times = cast("dict[str, int]", samples)
                        offsets = {name: at + streams[name].latency_ns - record.log_time for name, at in times.items()}
                        samples = {name: (0, offset) for name, offset in offsets.items()}
                    if (schema := self._first_frames.get(record.channel_id)) is not None:
                        frames = (schema, *frames)
                    yield RawMessage(topic, record.log_time, samples, list(frames))

    def _add_channel(self, channel: Channel) -> None:
        if schema := self._schemas.get(channel.schema_id):
            encoding = channel.metadata[PAYLOAD_ENCODING]
            self._first_frames[channel.id] = schema_frame(schema.name, schema.encoding, encoding, schema.data)
        if schema or not channel.schema_id:  # its schema may have been in a damaged chunk
            self._topics[channel.id] = channel.topic
