"""Reads a journal: one that is still being written, a finished one, or whatever a crash left of one."""

from __future__ import annotations

import fcntl
import os
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast

import msgpack
from mcap.exceptions import EndOfFile, McapError
from mcap.records import Channel, Chunk, DataEnd, Message
from mcap.records import Header as McapHeader
from mcap.stream_reader import MAGIC_SIZE, StreamReader, breakup_chunk

from recorder.session.journal import HEADER_TOPIC, MARK_TOPIC, Header, Item, Mark, Wire

_MAX_RECORD_BYTES = 2**27
_RECORD_START = struct.Struct("<BQ")  # opcode and length
_DAMAGE = (McapError, ValueError, struct.error)


class JournalReader:
    def __init__(self, path: Path, wait: Callable[[], None]) -> None:
        self._path = path
        self._wait = wait  # for more to be written
        self._topics: dict[int, str] = {}
        self._understood = MAGIC_SIZE  # bytes, up to the end of the last sound record
        self._bad_chunks = 0
        self.damaged = False  # beyond a torn end: there is data in it that could not be read

    def chunks(self) -> Iterator[list[Item]]:
        with self._path.open("rb") as self._file:
            stream = StreamReader(cast("IO[bytes]", self), emit_chunks=True, record_size_limit=_MAX_RECORD_BYTES)
            for chunk in self._sound_chunks(stream):
                yield list(self._items(chunk))

    def read(self, size: int) -> bytes:
        """For mcap: all of `size`, waiting for it as long as the journal has a writer."""
        if size > _MAX_RECORD_BYTES:
            raise EndOfFile
        data = self._file.read(size)
        while len(data) < size:
            live = self._has_writer()  # asked first, or the writer's last bytes could slip in between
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

    def _sound_chunks(self, stream: StreamReader) -> Iterator[list[object]]:
        try:
            for record in stream.records:
                if isinstance(record, DataEnd):
                    self.damaged = self._bad_chunks > 0
                    return
                if isinstance(record, McapHeader):
                    self._understood = self._file.tell()
                elif isinstance(record, Chunk):
                    try:
                        records = breakup_chunk(record, validate_crc=True)
                    except _DAMAGE:
                        self._bad_chunks += 1
                        continue
                    if records:
                        self.damaged, self._understood = self._bad_chunks > 0, self._file.tell()
                        yield list(records)
        except _DAMAGE:
            pass
        self.damaged = self.damaged or self._has_data_after_torn_record()

    def _has_data_after_torn_record(self) -> bool:
        """A crash tears the last record, and a power cut may add zeros. Anything else is damage."""
        self._file.seek(self._understood)
        opcode, length = _RECORD_START.unpack(self._file.read(_RECORD_START.size).ljust(_RECORD_START.size, b"\0"))
        if opcode and length <= _MAX_RECORD_BYTES:
            self._file.seek(length, os.SEEK_CUR)
        return any(block.strip(b"\0") for block in iter(partial(self._file.read, 2**20), b""))

    def _items(self, records: list[object]) -> Iterator[Item]:
        for record in records:
            if isinstance(record, Channel):
                self._topics[record.id] = record.topic
            elif isinstance(record, Message) and (topic := self._topics.get(record.channel_id)):
                if topic == HEADER_TOPIC:
                    yield Header.model_validate_json(record.data)
                elif topic == MARK_TOPIC:
                    yield Mark.model_validate_json(record.data)
                else:
                    yield Wire(topic, record.log_time, *msgpack.unpackb(record.data))
