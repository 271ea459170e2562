"""Decompresses chunks, messages and whole files, never past a limit."""

from __future__ import annotations

import io
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir
from typing import IO, Any

from recorder.errors import InputError
from recorder.sources.protocols.payloads import MAX_MESSAGE_BYTES, Payload
from recorder.sources.recordings.bags.storage import CHUNK_TOO_LARGE, MAX_CHUNK_BYTES, TOO_LARGE, UnreadableError

ZSTD_START = b"\x28\xb5\x2f\xfd"
ZSTD_SUFFIX = ".zstd"
MAX_FILE_RATIO = 1000
_PIECE_BYTES = 2**17  # a block of Zstandard
_SPARE_DISK_BYTES = 2**28


def decompress_chunk(data: Payload, compression: str, size: int | None) -> memoryview:
    """`size` is the stated one. With None the chunk is unfinished, and gives what it can."""
    if max(size or 0, len(data)) > MAX_CHUNK_BYTES:
        raise UnreadableError(CHUNK_TOO_LARGE)
    if compression in ("", "none"):
        return memoryview(data)
    if size is None:
        return memoryview(_readable_part(data, compression, MAX_CHUNK_BYTES, CHUNK_TOO_LARGE))
    with suppress(*_errors()):
        if len(plain := _reader(data, compression).read(size + 1)) == size:
            return memoryview(plain)
    raise UnreadableError("a chunk cannot be decompressed")


def decompress_message(data: Payload) -> bytes:
    import zstandard

    try:
        if (size := zstandard.frame_content_size(data)) > MAX_MESSAGE_BYTES:
            raise UnreadableError(TOO_LARGE)
        if size < 0:
            return _readable_part(data, "zstd", MAX_MESSAGE_BYTES, TOO_LARGE)
        return zstandard.decompress(data)
    except zstandard.ZstdError:
        raise UnreadableError("a message cannot be decompressed") from None


def write_plain(path: Path, target: IO[bytes], note: Callable[[str], None]) -> None:
    """Copies as much as can be read into a temporary file, decompressed if its name says that it is compressed."""
    import zstandard

    most = max(MAX_CHUNK_BYTES, MAX_FILE_RATIO * path.stat().st_size)
    room = shutil.disk_usage(gettempdir()).free - _SPARE_DISK_BYTES
    with path.open("rb") as file:
        reader = _reader(file, "zstd") if path.suffix == ZSTD_SUFFIX else file
        try:
            while piece := reader.read1(_PIECE_BYTES):
                target.write(piece)
                if target.tell() > most:
                    raise UnreadableError(f"it decompresses to over the limit of {MAX_FILE_RATIO} times its size")
                if target.tell() > room:
                    raise InputError(f"{gettempdir()} has no room for a copy of {path}. Set TMPDIR to a larger disk.")
        except zstandard.ZstdError:
            note("it cannot be decompressed to its end")
    target.flush()


def _readable_part(data: Payload, compression: str, most: int, too_large: str) -> bytes:
    reader, plain = _reader(data, compression), io.BytesIO()
    with suppress(*_errors()):
        while piece := reader.read1(_PIECE_BYTES):
            if plain.write(piece) and plain.tell() > most:
                raise UnreadableError(too_large)
    return plain.getvalue()


def _reader(data: Any, compression: str) -> Any:
    if compression == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
    if compression == "lz4":
        import lz4.frame

        return lz4.frame.open(io.BytesIO(data))
    if compression == "bz2":
        import bz2

        return bz2.open(io.BytesIO(data))
    raise UnreadableError(f"a chunk has the unknown compression {compression[:20]!r}")


def _errors() -> tuple[type[Exception], ...]:
    import zstandard

    return zstandard.ZstdError, RuntimeError, OSError, EOFError  # lz4 raises RuntimeError, and bz2 OSError
