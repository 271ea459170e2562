"""Reads a journal: one that is still being written, a finished one, or whatever a crash left of one."""

from __future__ import annotations

import fcntl
import io
import mmap
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, McapError
from mcap.opcode import Opcode
from mcap.records import Channel
from mcap.stream_reader import MAGIC_SIZE

from recorder.journal.chunks import MESSAGE_START, RECORD_START, records_of
from recorder.journal.message_codec import unpack_wire
from recorder.journal.records import HEADER_TOPIC, MARK_TOPIC, Item, Mark, TakeHeader
from recorder.meta.profile.rig import STORED

Records = list[tuple[int, memoryview]]
_MAX_RECORD_BYTES = 2**27
_UNCACHE_EVERY_BYTES = 2**24
# Opcode, length and two times; size; checksum; no compression; the size again.
_CHUNK_START = re.compile(rb"\x06.{24}(.{8}).{4}\x00{4}\1", re.DOTALL)
_DAMAGE = (McapError, ValueError, OverflowError, struct.error)


class JournalReader:
    """Walks the records itself: mcap's reader passes over zeros in silence, and cannot carry on after damage."""

    def __init__(self, path: Path, wait: Callable[[], None]) -> None:
        self._path = path
        self._wait = wait  # for more to be written
        self._topics: dict[int, str] = {}
        self._uncached = 0
        self.damaged = False  # beyond a torn end: there is data in it that could not be read

    def chunks(self) -> Iterator[list[Item]]:
        """Every chunk that is sound, none of them empty."""
        with self._path.open("rb") as self._file:
            for records in self._sound_chunks():
                if items := list(self._items(records)):
                    yield items
                    if isinstance(items[-1], Mark) and items[-1].kind == "end":
                        return

    def _sound_chunks(self) -> Iterator[Records]:
        start, torn_at = MAGIC_SIZE, None
        while True:
            try:
                records = self._record_at(start)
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
        """Raw cameras write 100 MB a second. Left in the cache, that crowds out all else, and fresh pages are slow."""
        if end - self._uncached > _UNCACHE_EVERY_BYTES and sys.platform == "linux":
            os.posix_fadvise(self._file.fileno(), 0, end, os.POSIX_FADV_DONTNEED)
            self._uncached = end

    def _record_at(self, start: int) -> Records:
        self._file.seek(start)
        opcode, length = RECORD_START.unpack(self._read(RECORD_START.size))
        if opcode != (Opcode.HEADER if start == MAGIC_SIZE else Opcode.CHUNK) or length > _MAX_RECORD_BYTES:
            raise ValueError("not the record that belongs here")
        body = self._read(length)
        return [] if opcode == Opcode.HEADER else list(records_of(body))

    def _read(self, size: int) -> bytes:
        """All of `size`, waiting for it as long as the journal has a writer."""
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

    def _chunk_after(self, start: int) -> int | None:
        while self._has_writer():
            self._wait()
        if self._file.seek(0, os.SEEK_END) <= start:
            return None
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = _CHUNK_START.search(content, start + 1)
            return found.start() if found else None

    def _has_data_after_record(self, start: int) -> bool:
        """A crash tears the last record, and a power cut may add zeros. Anything else is damage."""
        self._file.seek(start)
        opcode, length = RECORD_START.unpack(self._file.read(RECORD_START.size).ljust(RECORD_START.size, b"\0"))
        if opcode and length <= _MAX_RECORD_BYTES:
            self._file.seek(length, os.SEEK_CUR)
        return any(block.strip(b"\0") for block in iter(partial(self._file.read, 2**20), b""))

    def _items(self, records: Records) -> Iterator[Item]:
        for opcode, content in records:
            if opcode == Opcode.CHANNEL:
                channel = Channel.read(ReadDataStream(io.BytesIO(content)))
                self._topics[channel.id] = channel.topic
            elif opcode == Opcode.MESSAGE:
                number, _, time_ns, _ = MESSAGE_START.unpack_from(content)
                topic, data = self._topics.get(number), content[MESSAGE_START.size :]
                if topic == HEADER_TOPIC:
                    yield TakeHeader.model_validate_json(bytes(data), context=STORED)
                elif topic == MARK_TOPIC:
                    yield Mark.model_validate_json(bytes(data))
                elif topic:
                    yield unpack_wire(topic, time_ns, data)
