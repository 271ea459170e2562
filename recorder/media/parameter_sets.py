"""A keyframe of H.264 or HEVC may replace the parameter sets of its mp4's header, and a flush does not undo that."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import cast

import av

_HVCC_ARRAYS_AT = 22
_HEVC_SETS = (32, 33, 34)


def restore_parameter_sets(decoder: av.VideoCodecContext) -> None:
    """Call this before a jump. Otherwise a frame that relies on the header can decode to a wrong picture."""
    if units := _header_units(decoder.codec.canonical_name, decoder.extradata or b""):
        decoder.skip_frame = "NONREF"  # or else a packet without a picture is an error
        with suppress(av.FFmpegError):
            decoder.decode(padded_packet(units))
        decoder.skip_frame = "DEFAULT"
        if decoder.name == "hevc":  # FFmpeg 7 drops an open group's leading pictures only straight after a flush
            decoder.flush_buffers()


def padded_packet(data: bytes | memoryview) -> av.Packet[av.VideoStream]:
    """FFmpeg reads past a packet's end, and pads only its own buffers."""
    packet = cast("av.Packet[av.VideoStream]", av.Packet(len(data)))
    packet.update(data)  # type: ignore[arg-type, unused-ignore]
    return packet


@lru_cache(64)
def _header_units(codec: str, header: bytes) -> bytes:
    """The parameter sets of an `avcC` or `hvcC` record (ISO/IEC 14496-15), in the form of a sample."""
    record = BytesIO(header)

    def number(size: int) -> int:
        return int.from_bytes(record.read(size), "big")

    def units(count: int) -> list[bytes]:
        return [record.read(number(2)) for _ in range(count)]

    if codec not in ("h264", "hevc") or number(1) != 1:
        return b""
    record.seek(4 if codec == "h264" else _HVCC_ARRAYS_AT - 1)
    length_bytes = (number(1) & 3) + 1
    if codec == "h264":
        found = units(number(1) & 0x1F) + units(number(1))
    else:
        arrays = [(number(1) & 0x3F, units(number(2))) for _ in range(number(1))]
        found = [unit for kind, each in arrays if kind in _HEVC_SETS for unit in each]
    fitting = (unit for unit in found if 0 < len(unit) < 256**length_bytes)
    return b"".join(len(unit).to_bytes(length_bytes, "big") + unit for unit in fitting)
