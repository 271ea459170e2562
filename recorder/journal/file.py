"""One journal on disk: items in, MCAP out."""

from __future__ import annotations

import fcntl
import io
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, TypeVar, cast

import msgpack
from mcap.records import Channel
from mcap.writer import CompressionType, Writer

from recorder.files import contents
from recorder.journal.chunks import ChunkMaker
from recorder.journal.message_codec import pack_wire
from recorder.journal.records import HEADER_TOPIC, MARK_TOPIC, Item, RawMessage, TakeHeader
from recorder.sources.protocols.payloads import Payload
from recorder.writers.workspace.disk_budget import is_full

T = TypeVar("T")
_CHUNK_BYTES = 2**22


class JournalFile:
    """Locked while it is open: that is how the builder tells a take in progress from one that a crash cut short."""

    def __init__(self, path: Path, can_wait: Callable[[], bool]) -> None:
        self._can_wait = can_wait
        self._position = 0
        self._channels: dict[str, int] = {}
        # Chunks carry checksums, without which a tail that a power cut filled with zeros would read as data.
        self._chunk = ChunkMaker()
        self._packer = msgpack.Packer()
        output = cast("IO[bytes]", self)  # mcap writes the file's two ends, with no summary
        self._mcap = Writer(output, compression=CompressionType.NONE, use_statistics=False, use_summary_offsets=False)
        self._create(path, self._mcap.start)

    def keep_at(self, path: Path) -> None:
        """After its dataset has moved. If the file did not move with it, it is written again there."""
        if not path.exists():
            with self._file as deleted:
                self._position = 0
                self._create(path, partial(self._copy, deleted.fileno()))

    def add(self, items: list[Item]) -> None:
        for item in items:
            if isinstance(item, RawMessage):
                self._message(item.source, item.received_ns, *pack_wire(item, self._packer))
            elif isinstance(item, TakeHeader):
                topics = {HEADER_TOPIC: "json", MARK_TOPIC: "json"} | dict.fromkeys(
                    item.setup.profile.sources, "msgpack"
                )
                for number, (topic, kind) in enumerate(topics.items(), 1):
                    self._channels[topic] = number
                    channel = Channel(id=number, topic=topic, message_encoding=kind, metadata={}, schema_id=0)
                    self._chunk.add_channel(channel)
                self._message(HEADER_TOPIC, item.start_ns, item.model_dump_json().encode())
                self._end_chunk()  # in a chunk of its own, which a torn first picture cannot take with it
            else:
                self._message(MARK_TOPIC, item.at_ns, item.model_dump_json(exclude_defaults=True).encode())
        self._end_chunk()

    def finish(self) -> None:
        self._mcap.finish()

    def close(self) -> None:
        self._file.close()

    def _create(self, path: Path, begin: Callable[[], None]) -> None:
        unlocked = path.with_suffix(".new")
        self._file: io.FileIO = self._patiently(lambda: unlocked.open("w+b", buffering=0))
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self._patiently(partial(unlocked.rename, path))
            begin()
        except OSError:
            self.close()  # or the builder would wait for it for ever
            raise

    def _copy(self, descriptor: int) -> None:
        for piece in contents(descriptor):
            self.write(piece)

    def _message(self, topic: str, time_ns: int, *parts: Payload) -> None:
        self._chunk.add_message(self._channels[topic], time_ns, *parts)
        if self._chunk.size > _CHUNK_BYTES:
            self._end_chunk()

    def _end_chunk(self) -> None:
        chunk, self._chunk = self._chunk, ChunkMaker()
        for piece in chunk.pieces() if chunk.size else ():
            self.write(piece)

    def _patiently(self, attempt: Callable[[], T]) -> T:
        """A full disk is a stall: messages wait in memory until someone makes room, or the session ends."""
        while True:
            try:
                return attempt()
            except OSError as error:
                if not is_full(error) or not self._can_wait():
                    raise
                time.sleep(0.2)

    # What mcap asks of its output.

    def write(self, data: Payload | bytearray) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._patiently(partial(self._file.write, rest)) :]
        self._position += len(data)

    def tell(self) -> int:
        return self._position

    def flush(self) -> None:
        """Nothing is buffered here."""
