"""16-bit grey PNGs, in which depth is sent. Capture checks one without inflating it."""

from __future__ import annotations

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from recorder.sources.fields import MalformedError

PNG_START = b"\x89PNG\r\n\x1a\n"
_CHUNK_START = struct.Struct(">I4s")
_HEADER = struct.Struct(">IIBB")
_GREY = 0
_MAX_CHUNKS = 20_000  # libpng writes one for every 8 kB, and a message has at most 64 MiB


def png_size(data: bytes) -> tuple[int, int]:
    """Width and height, once every chunk's checksum is right."""
    kind, header = next(chunks := _chunks(data))
    if kind != b"IHDR" or len(header) != 25:
        raise MalformedError("the PNG has no header")
    width, height, bits, colour = _HEADER.unpack_from(header, _CHUNK_START.size)
    if (bits, colour) != (16, _GREY):
        raise MalformedError("the picture is not a JPEG but a PNG, and not 16-bit grey, as depth would be")
    if b"IDAT" not in {kind for kind, _ in chunks}:
        raise MalformedError("the PNG has no pixels")
    return width, height


def decode_png(data: bytes) -> NDArray[np.uint16]:
    """With FFmpeg, since OpenCV's libpng prints its complaints over the dashboard. Raises ValueError."""
    import av  # here, since capture never decodes

    decoder = av.CodecContext.create("png", "r")
    decoder.thread_count, decoder.options = 1, {"err_detect": "explode"}
    # Other chunks could make it an animation, or add transparency.
    plain = (chunk for kind, chunk in _chunks(data) if kind in (b"IHDR", b"IDAT", b"IEND"))
    try:
        [frame] = decoder.decode(av.Packet(b"".join([PNG_START, *plain])))
    except av.FFmpegError as error:
        raise ValueError(str(error)) from None
    return np.asarray(frame.to_ndarray(), np.uint16)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each whole, up to the one that ends the picture."""
    view, start = memoryview(data), len(PNG_START)
    for _ in range(_MAX_CHUNKS):
        length, kind = _CHUNK_START.unpack_from(view, start) if start + 12 <= len(view) else (0, b"")
        chunk = view[start : (start := start + 12 + length)]
        if start > len(view):
            raise MalformedError("the PNG is cut short")
        if crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:], "big"):
            raise MalformedError("the PNG is damaged")
        yield kind, chunk
        if kind == b"IEND":
            return
    raise MalformedError(f"the PNG has over {_MAX_CHUNKS} chunks")
