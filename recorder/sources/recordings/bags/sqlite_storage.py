"""A rosbag2 file in SQLite. It is opened as immutable, so SQLite takes no lock and writes nothing beside it."""

from __future__ import annotations

import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import IO, Any

from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES
from recorder.sources.recordings.bags.compression import ZSTD_SUFFIX, write_plain
from recorder.sources.recordings.bags.storage import (
    CUT,
    RUN_BYTES,
    RUN_MESSAGES,
    TOO_LARGE,
    BagChannel,
    Entry,
    Storage,
    StoredChunk,
    UnreadableError,
)

_DAMAGED = "some of its messages are damaged"
_VALID = "typeof(timestamp) = 'integer' AND typeof(data) = 'blob'"
_MOST_ROWS = 2**40


def log_of(path: Path) -> Path:
    """The write-ahead log. It holds the last messages if the recorder was killed."""
    return path.with_name(f"{path.name}-wal")


class SqliteStorage(Storage):
    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        super().__init__(path, note)
        with ExitStack() as self._held:
            try:
                self._database = self._connect()
                self._database.text_factory = lambda text: text.decode(errors="replace")
                self._database.execute("PRAGMA writable_schema = ON")  # or SQLite refuses all of a file that is cut
                self._read_topics()
            except (sqlite3.Error, UnicodeDecodeError):
                raise UnreadableError("it has no readable table of topics") from None
            self._scan()
            self._held = self._held.pop_all()

    def close(self) -> None:
        self._held.close()

    def read(self, chunk: StoredChunk, wanted: Collection[int]) -> Iterator[Entry]:
        query = (
            f"SELECT timestamp, topic_id, data FROM messages NOT INDEXED WHERE id BETWEEN ? AND ? AND {_VALID} "
            f"AND topic_id IN ({','.join(map(str, wanted))}) AND length(data) <= {MAX_MESSAGE_BYTES} ORDER BY id"
        )
        try:
            yield from self._database.execute(query, (chunk.place, chunk.place + chunk.length - 1)).fetchall()
        except sqlite3.Error:
            self.note(_DAMAGED)
            for row in range(chunk.place, chunk.place + min(chunk.length, RUN_MESSAGES)):
                with suppress(sqlite3.Error):
                    yield from self._database.execute(query, (row, row)).fetchall()

    def metadata(self) -> dict[str, dict[str, str]]:
        rows = self._optional("SELECT metadata FROM metadata ORDER BY id DESC LIMIT 1")
        return {"rosbag2": {"serialized_metadata": str(rows[0][0])}} if rows else {}

    def _connect(self) -> sqlite3.Connection:
        if log_of(self.path).is_file() and log_of(self.path).stat().st_size:
            folder = Path(self._held.enter_context(TemporaryDirectory()))
            shutil.copyfile(log_of(self.path), log_of(folder / "bag"))
            return self._open(shutil.copyfile(self.path, folder / "bag"), "mode=rw")
        is_compressed = self.path.suffix == ZSTD_SUFFIX
        with self.path.open("rb") as file:
            if not is_compressed and self._whole_pages(file) == self.path.stat().st_size:
                return self._open(self.path, "immutable=1")
        with NamedTemporaryFile() as named:  # it loses its name at once, so a kill leaves nothing behind
            database, copy = self._open(Path(named.name), "mode=ro&nolock=1"), Path(named.name).open("r+b")  # noqa: SIM115
        with copy:
            write_plain(self.path, copy, self.note)
            if copy.truncate(self._whole_pages(copy)):  # SQLite would read the lost end of a page as zeros
                copy.seek(18)
                copy.write(b"\1\1")  # not in write-ahead mode, which needs the name
        return database

    def _open(self, path: Path, mode: str) -> sqlite3.Connection:
        database = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True, check_same_thread=False)
        return self._held.enter_context(closing(database))

    def _whole_pages(self, file: IO[bytes]) -> int:
        """Their length in bytes."""
        file.seek(0)
        if not (header := file.read(32)).startswith(b"SQLite format 3"):
            raise UnreadableError("it is not an SQLite file" if self.path.stat().st_size else "it is empty")
        page, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
        page, size = page if page > 1 else 2**16, file.seek(0, 2)
        if size < page * pages:
            self.note(CUT)
        return size - size % page

    def _optional(self, query: str) -> list[Any]:
        """Old bags lack some tables."""
        with suppress(sqlite3.Error):
            return self._database.execute(query).fetchall()
        return []

    def _read_topics(self) -> None:
        rows = self._optional("SELECT topic_type, encoding, encoded_message_definition FROM message_definitions")
        schemas = {name: (str(encoding), str(text or "").encode()) for name, encoding, text in rows}
        for number, *texts in self._database.execute("SELECT id, name, serialization_format, type FROM topics"):
            topic, encoding, name = map(str, texts)
            if isinstance(number, int):
                self.channels[number] = BagChannel(topic, encoding, name, *schemas.get(name, ("", b"")))

    def _scan(self) -> None:
        """Rows are in the order of writing, and the index on their times may be damaged or absent."""
        run: list[tuple[int, int]] = []
        first = last = size = 0
        for row, log_ns, channel, length, is_valid in self._rows():
            if not is_valid or channel not in self.channels:
                self.note(_DAMAGED)
            elif length > MAX_MESSAGE_BYTES:
                self.note(TOO_LARGE)
            else:
                if not run or size > RUN_BYTES or row - first >= RUN_MESSAGES:
                    self.add_chunk(first, last - first + 1, run)
                    run, first, size = [], row, 0
                run.append((log_ns, channel))
                last, size = row, size + length
        self.add_chunk(first, last - first + 1, run)

    def _rows(self) -> Iterator[Any]:
        """After a damaged page it tries rows that are further and further on."""
        query = f"SELECT id, timestamp, topic_id, length(data), {_VALID} FROM messages WHERE id >= ? ORDER BY id"
        start, step = 0, 1
        while start < _MOST_ROWS:
            try:
                for row in self._database.execute(query, (start,)):
                    if not isinstance(row[0], int) or not start <= row[0] < _MOST_ROWS:
                        raise sqlite3.DatabaseError
                    start, step = row[0] + 1, 1
                    yield row
                return
            except sqlite3.Error:
                self.note(_DAMAGED)
                start, step = start + step, step + 1 + step // 4
