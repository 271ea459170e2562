"""Keeps what was read from a dataset's files, in the user's cache folder. Nothing in the dataset is written."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import threading
import time
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import cv2
import numpy as np
import pyarrow as pa

from recorder.cluster.job import cache_folder
from recorder.dataset.read.folder import holds_discards

_TABLES = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS entries (key INTEGER UNIQUE, owner TEXT, crc INTEGER, value BLOB);
    CREATE TABLE IF NOT EXISTS damaged (signature TEXT PRIMARY KEY);
"""
_BATCH = 500  # entries in one transaction
_LOCKED_S = 10
_UNUSED_S = 90 * 86_400  # then a dataset's cache is deleted


class ReadingCache:
    """Bytes by key. Any entry may be missing: a damaged, full, locked or deleted file only loses entries.

    Threads can share it. Call `close` before a fork; the next use opens the file again.
    """

    def __init__(self, file: Path, owner: str) -> None:
        """Every owner reads all entries, and deletes only its own."""
        self.file, self.owner, self.works = file, owner, True
        self._database: sqlite3.Connection | None = None
        self._new: dict[int, bytes] = {}
        self._used = array("q")
        self._stored: Sequence[int] | None = None  # the file's keys, in order, so that a miss needs no query
        self._flushed: set[int] = set()  # since then
        self._lock = threading.RLock()

    def has(self, key: int) -> bool:
        with self._lock:
            self._used.append(key)
            if self._stored is None:
                self._stored = self._keys("SELECT key FROM entries ORDER BY key")
            place = bisect_left(self._stored, key)
            return key in self._stored[place : place + 1] or key in self._new or key in self._flushed

    def get(self, key: int) -> bytes | None:
        with self._lock:
            if not self.has(key) or key in self._new:
                return self._new.get(key)
            for crc, value in self._run("SELECT crc, value FROM entries WHERE key = ?", key):
                if isinstance(value, bytes) and crc == _crc(key, value):
                    return value
            return None

    def put(self, key: int, value: bytes) -> None:
        with self._lock:
            self._used.append(key)
            self._new[key] = value
            if len(self._new) >= _BATCH:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            rows = [(key, self.owner, _crc(key, value), value) for key, value in self._new.items()]
            self._flushed.update(self._new)
            self._new = {}
            self._run_for_each("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)

    def refresh(self) -> None:
        """Lets it see what other processes have added since its first use."""
        with self._lock:
            self.flush()
            self._stored, self._flushed = None, set()

    def drop_unused(self) -> None:
        """Deletes the owner's entries that nobody has asked this object for."""
        with self._lock:
            stored = np.array(self._keys("SELECT key FROM entries WHERE owner = ?", self.owner), np.int64)
            used = np.sort(self._used or [0])  # `np.isin` takes several times the memory
            unused = stored[used.take(used.searchsorted(stored), mode="clip") != stored].reshape(-1, 1)
            self._run_for_each("DELETE FROM entries WHERE key = ?", unused.tolist())

    def damaged(self) -> set[str]:
        """The signatures of the files in which a deep check found damage. They outlast an upgrade."""
        return {signature for (signature,) in self._run("SELECT signature FROM damaged")}

    def note_damage(self, damaged: Set[str], sound: Set[str]) -> None:
        self._run_for_each("DELETE FROM damaged WHERE signature = ?", [(each,) for each in sound])
        self._run_for_each("INSERT OR IGNORE INTO damaged (signature) VALUES (?)", [(each,) for each in damaged])

    def can_write(self) -> bool:
        self._run("PRAGMA user_version = 1")
        return self.works

    def close(self) -> None:
        with self._lock:
            self.flush()
            self._disconnect()

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._connected().execute(statement, values).fetchall() if self.works else []
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)
                return []

    def _keys(self, statement: str, *values: object) -> Sequence[int]:
        try:
            return array("q", (key for (key,) in self._connected().execute(statement, values))) if self.works else ()
        except (sqlite3.Error, OSError, TypeError) as error:
            self._give_up(error)
            return ()

    def _run_for_each(self, statement: str, rows: list[Any]) -> None:
        with self._lock:
            try:
                if rows and self.works:
                    with self._connected() as database:
                        database.execute("BEGIN IMMEDIATE")
                        database.executemany(statement, rows)
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)

    def _connected(self) -> sqlite3.Connection:
        if self._database is None:
            self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self.file, timeout=_LOCKED_S, isolation_level=None, check_same_thread=False
            )
            self._database.executescript(_TABLES)
        return self._database

    def _give_up(self, error: Exception) -> None:
        self.works = False
        self._disconnect()
        if type(error) is sqlite3.DatabaseError:  # the file is damaged, so the next user starts a new one
            with suppress(OSError):
                self.file.unlink()

    def _disconnect(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None


def key_of(*question: object) -> int:
    """`question` must name all that the answer depends on, besides the code."""
    digest = hashlib.blake2b(ascii(question).encode(), digest_size=8, salt=code_version()).digest()
    return int.from_bytes(digest, "big", signed=True)


@cache
def code_version() -> bytes:
    """Changes with the source and the libraries that read files, so that nobody has to remember to raise it."""
    libraries = av.__version__, av.library_versions, cv2.__version__, np.__version__, pa.__version__
    digest, package = hashlib.sha256(repr(libraries).encode()), Path(__file__).parents[3]
    for path in sorted(p for name in ("dataset", "media", "meta", "web") for p in (package / name).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()[:16]


@contextmanager
def cache_of(root: Path, owner: str) -> Iterator[ReadingCache]:
    """The cache that a dataset shares with its `discarded/`. A temporary one, if that cannot be written."""
    top, owner = (root.parent, f"{owner} of discards") if holds_discards(root) else (root, owner)
    try:
        file = cache_folder("check", top).resolve().with_suffix(".sqlite")
    except RuntimeError:  # the user has no home folder
        file = top
    lasting = ReadingCache(file, owner)
    if file.is_relative_to(top) or not lasting.can_write():
        with temporary_cache() as temporary:
            yield temporary
        return
    for other in file.parent.glob("*.sqlite"):
        with suppress(OSError):
            if other != file and other.stat().st_mtime < time.time() - _UNUSED_S:
                other.unlink()
    try:
        yield lasting
    finally:
        lasting.close()


@contextmanager
def temporary_cache() -> Iterator[ReadingCache]:
    try:
        folder = TemporaryDirectory(prefix="recorder-check-", ignore_cleanup_errors=True)
    except OSError:
        yield ReadingCache(Path(os.devnull, "cache"), "")  # it keeps nothing
        return
    temporary = ReadingCache(Path(folder.name, "cache.sqlite"), "")
    try:
        yield temporary
    finally:
        temporary.close()
        folder.cleanup()


def _crc(key: int, value: bytes) -> int:
    return zlib.crc32(value, key & 0xFFFFFFFF)
