"""Writes H.264 keyframes that hold their samples uncompressed (I_PCM), and fit into another encoder's stream.

x264's lossless mode cannot do this: it needs another profile, and FFmpeg decodes wrong images after a change to it.
The syntax is that of ITU-T H.264, section 7.3.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import av
import numpy as np

from recorder.media.bitstream.units import BitReader
from recorder.media.lossless import samples_of

_IDR, _NAL_TYPE = 5, 0x1F
_PROFILES, _HIGH = (66, 77, 100), 100  # Baseline, Main and High
_PICTURE_SET = 255  # the id of our picture parameter set. Encoders count theirs from 0
_ALL_I_SLICES, _I_PCM = 7, 25


@dataclass(frozen=True)
class PcmEncoder:
    """The fields of a stream's sequence parameter set that a slice depends on."""

    unit: bytes  # the whole set, with its length
    sequence_set: int
    number_bits: int  # of frame_num
    order_bits: int  # of pic_order_cnt_lsb
    columns: int  # of macroblocks
    rows: int

    @classmethod
    def fitting(cls, header: bytes) -> PcmEncoder | None:
        """`header` is an `avcC` record. None unless the stream is plain 8-bit 4:2:0, without interlacing."""
        if len(header) < 12 or header[0] != 1 or header[4] & 3 != 3 or header[5] & 0x1F != 1:
            return None
        try:
            return cls._reading(header)
        except ValueError:
            return None

    @classmethod
    def _reading(cls, header: bytes) -> PcmEncoder | None:
        unit = header[9:]
        bits = BitReader(unit[3:])
        sequence_set = bits.number()
        # Chroma format, two bit depths, lossless mode and scaling matrices.
        form = (bits.number(), bits.number(), bits.number(), bits.flag(), bits.flag()) if unit[0] == _HIGH else None
        if unit[0] not in _PROFILES or form not in (None, (1, 0, 0, False, False)):
            return None
        number_bits, order_type = bits.number() + 4, bits.number()
        order_bits = bits.number() + 4 if order_type == 0 else 0
        _references, _gaps, columns, rows = bits.number(), bits.flag(), bits.number() + 1, bits.number() + 1
        whole = b"\0\0" + header[6 : 8 + int.from_bytes(header[6:8], "big")]
        fields = sequence_set, number_bits, order_bits, columns, rows
        return cls(whole, *fields) if order_type != 1 and bits.flag() else None

    def encode(self, frame: av.VideoFrame, row: int) -> bytes:
        """One mp4 sample, which brings its own parameter sets: the stream may have replaced those in its header."""
        # CAVLC, one slice group, no weights or offsets, and a deblocking filter that the slice can turn off.
        picture_set = _bytes(f"{_code(_PICTURE_SET)}{_code(self.sequence_set)}001110001111001")
        start = f"{_code(0)}{_code(_ALL_I_SLICES)}{_code(_PICTURE_SET)}{'0' * self.number_bits}"
        start += f"{_code(row % 2)}{'0' * self.order_bits}00{_code(0)}{_code(1)}"  # no change of QP, no deblocking
        blocks = []
        for plane, size in zip(samples_of(frame), (16, 8, 8), strict=True):
            margins = (0, self.rows * size - plane.shape[0]), (0, self.columns * size - plane.shape[1])
            grid = np.pad(plane, margins, "edge").reshape(self.rows, size, self.columns, size)
            blocks.append(grid.swapaxes(1, 2).reshape(-1, size * size))
        samples = _bytes(_code(_I_PCM)).join(block.tobytes() for block in np.hstack(blocks))
        return self.unit + _unit(0x68, picture_set) + _unit(0x65, _bytes(start + _code(_I_PCM)) + samples + b"\x80")


def is_idr(packet: bytes) -> bool:
    """Whether the frame is a keyframe that resets the decoder."""
    position = 0
    while position + 4 < len(packet):
        if packet[position + 4] & _NAL_TYPE == _IDR:
            return True
        position += 4 + int.from_bytes(packet[position : position + 4], "big")
    return False


def _code(number: int) -> str:
    return f"{number + 1:0{2 * (number + 1).bit_length() - 1}b}"


def _bytes(bits: str) -> bytes:
    """Fills the last byte with zeros."""
    return (int(bits, 2) << -len(bits) % 8).to_bytes((len(bits) + 7) // 8, "big")


def _unit(kind: int, payload: bytes) -> bytes:
    escaped = bytes([kind]) + re.sub(b"\0\0(?=[\0-\3])", b"\0\0\3", payload)
    return len(escaped).to_bytes(4, "big") + escaped
