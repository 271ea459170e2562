"""Reads a take's archive, and copies it with other rows."""

from __future__ import annotations

import os
import shutil
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgpack
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.records import Attachment, Channel, Chunk, DataEnd, Footer, Message
from mcap.stream_reader import breakup_chunk
from mcap.writer import MCAP0_MAGIC
from pydantic import TypeAdapter
from zstandard import ZstdError

from recorder.errors import DatasetError
from recorder.journal.archive.records import (
    ROWS_ATTACHMENT,
    TAKE_TOPIC,
    TIMING_TOPIC,
    ArchivedMessage,
    ArchivedTake,
    StoredRows,
    StreamTiming,
)
from recorder.meta.profile.rig import STORED
from recorder.sources.schemas import schema_frame

_RECORD_PREFIX = 9  # bytes of the opcode and the length
_TIMING = TypeAdapter(dict[str, StreamTiming])


class ArchiveReader:
    """Each method raises DatasetError if the file is damaged. The file is open only while one runs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading(), path.open("rb") as file:
            reader = SeekingReader(file, validate_crcs=True)
            if not (summary := reader.get_summary()):
                raise ValueError("it has no index")
            self._summary = summary
            [attachment] = (each for each in reader.iter_attachments() if each.name == ROWS_ATTACHMENT)
            self.rows = StoredRows.model_validate_json(attachment.data, context=STORED)
            [take] = self._records({TAKE_TOPIC})
            self.take = ArchivedTake.model_validate_json(take.data, context=STORED)

    @cached_property
    def timing(self) -> dict[str, StreamTiming]:
        with self._reading():
            [timing] = self._records({TIMING_TOPIC})
            return _TIMING.validate_python(msgpack.unpackb(timing.data))

    def messages(self, sources: Collection[str]) -> Iterator[ArchivedMessage]:
        """In order of arrival."""
        with self._reading():
            channels = {
                number: (channel.topic, channel.metadata["form"], self._first_frame(channel))
                for number, channel in self._summary.channels.items()
                if channel.topic in sources
            }
            for record in self._records(sources):
                source, form, first = channels[record.channel_id]
                if form == "frames":
                    frames = msgpack.unpackb(record.data)
                else:
                    frames = [first, record.data] if first is not None and form == "payload" else [record.data]
                yield ArchivedMessage(record.sequence, source, record.log_time, frames, form == "stripped")

    def copy(self, target: Path, rows: StoredRows) -> None:
        """The compressed messages are copied as they are. Only the attachment and the summary are written anew."""
        summary, data, built = self._summary, rows.model_dump_json().encode(), RecordBuilder()
        index = summary.attachment_indexes[-1]
        Attachment(index.create_time, index.log_time, index.name, index.media_type, data).write(built)
        index = replace(index, length=built.count, data_size=len(data))
        DataEnd(0).write(built)
        summary_start = index.offset + built.count
        listed = (*summary.schemas.values(), *summary.channels.values())
        for record in (*listed, summary.statistics, *summary.chunk_indexes, index):
            if record:
                record.write(built)
        Footer(summary_start, 0, 0).write(built)
        shutil.copyfile(self.path, target)
        os.truncate(target, index.offset)
        with target.open("ab") as file:
            file.write(built.end() + MCAP0_MAGIC)

    def damaged(self) -> DatasetError:
        return DatasetError(f"{self.path} is damaged, or a newer recorder wrote it. Put back a good copy, or upgrade.")

    def _first_frame(self, channel: Channel) -> bytes | None:
        """What came before each payload: its schema, or its topic."""
        if schema := self._summary.schemas.get(channel.schema_id):
            return schema_frame(schema.name, schema.encoding, channel.message_encoding, schema.data)
        return channel.metadata["topic"].encode() or None

    def _records(self, topics: Collection[str]) -> Iterator[Message]:
        """Not `iter_messages`, which sorts by time and takes twice as long."""
        wanted = {number for number, channel in self._summary.channels.items() if channel.topic in topics}
        with self.path.open("rb") as file:
            for index in self._summary.chunk_indexes:
                if not wanted.isdisjoint(index.message_index_offsets):
                    file.seek(index.chunk_start_offset + _RECORD_PREFIX)
                    for record in breakup_chunk(Chunk.read(ReadDataStream(file)), validate_crc=True):
                        if type(record) is Message and record.channel_id in wanted:
                            yield record

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (McapError, ZstdError, ValueError, KeyError, OverflowError, MemoryError, struct.error):
            raise self.damaged() from None
