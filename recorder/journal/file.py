"""Writes one journal as an MCAP file."""

from __future__ import annotations

import fcntl
import io
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, TypeVar, cast

import msgpack
from mcap.writer import CompressionType, IndexType, Writer

from recorder.journal.records import HEADER_TOPIC, MARK_TOPIC, PAYLOAD_ENCODING, Item, RawMessage, TakeHeader
from recorder.sources.schemas import schema_of
from recorder.writers.workspace.disk_budget import is_full

T = TypeVar("T")
_CHUNK_BYTES = 2**19  # a raw image gets a chunk to itself, which is faster to copy and to read back


class JournalFile:
    """The file is locked while it is open. The lock tells the builder that the take is still being recorded."""

    def __init__(self, path: Path, can_wait: Callable[[], bool]) -> None:
        self._can_wait = can_wait
        self._channels: dict[object, int] = {}  # by topic, or by source and schema
        self._packer = msgpack.Packer(autoreset=False)  # mcap reads its buffer directly, which saves a copy
        self._mcap = Writer(
            cast("IO[bytes]", self),
            chunk_size=_CHUNK_BYTES,
            compression=CompressionType.NONE,
            enable_crcs=True,  # without checksums, the zeros that a power cut leaves would be read as data
            index_types=IndexType.NONE,
            repeat_channels=False,
            use_statistics=False,
            use_summary_offsets=False,
        )
        self._create(path, self._mcap.start)

    def keep_at(self, path: Path) -> None:
        """Call this after the dataset has moved. If the file did not move with it, copies the file to `path`."""
        if not path.exists():
            with self._file as deleted:
                deleted.seek(0)
                self._create(path, lambda: shutil.copyfileobj(deleted, self))

    def add(self, items: list[Item]) -> None:
        for item in items:
            if isinstance(item, RawMessage):
                self._packer.reset()
                self._packer.pack(
                    (item.samples, item.frames[1:] if schema_of(item.frames) is not None else item.frames)
                )
                with self._packer.getbuffer() as packed:
                    self._add_message(self._channel_of(item), item.received_ns, packed)
            elif isinstance(item, TakeHeader):
                for topic in (HEADER_TOPIC, MARK_TOPIC, *item.setup.profile.sources):
                    encoding = "json" if topic in (HEADER_TOPIC, MARK_TOPIC) else "msgpack"
                    self._channels[topic] = self._mcap.register_channel(topic, encoding, schema_id=0)
                for message in items:  # so that a damaged chunk of the lead-in takes no schema with it
                    if isinstance(message, RawMessage):
                        self._channel_of(message)
                self._add_message(HEADER_TOPIC, item.start_ns, item.model_dump_json().encode())
                self._mcap.flush()  # ends the chunk, so that a torn first image does not destroy the header
            else:
                self._add_message(MARK_TOPIC, item.at_ns, item.model_dump_json(exclude_defaults=True).encode())
        self._mcap.flush()

    def finish(self) -> None:
        self._mcap.finish()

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
            number = self._mcap.register_schema(schema.name, schema.encoding, schema)
            about = {PAYLOAD_ENCODING: schema.message_encoding}
            self._channels[key] = self._mcap.register_channel(message.source, "msgpack", number, about)
        return key

    def _add_message(self, topic: object, time_ns: int, data: bytes) -> None:
        self._mcap.add_message(self._channels[topic], time_ns, data, publish_time=time_ns)

    def _retry_while_full(self, attempt: Callable[[], T]) -> T:
        """While the disk is full, messages wait in memory until someone frees space or the recording ends."""
        while True:
            try:
                return attempt()
            except OSError as error:
                if not is_full(error) or not self._can_wait():
                    raise
                time.sleep(0.2)

    # The stream that mcap writes to.

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._retry_while_full(partial(self._file.write, rest)) :]

    def tell(self) -> int:
        return self._file.tell()

    def flush(self) -> None:
        """Nothing is buffered here."""
