"""Images as they were received. Capture only measures and compares them; the builder decodes them."""

from __future__ import annotations

import io
import re
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
import pybase64
import simplejpeg
from numpy.typing import NDArray

from recorder.media.bitstream.units import is_annex_b
from recorder.media.coded_frames import CodedFrame
from recorder.meta.format.schema import MAX_IMAGE_SIDE
from recorder.sources.fields import MalformedError

Pixels = NDArray[np.uint8]
JPEG_START = b"\xff\xd8\xff"
PNG_START = b"\x89PNG\r\n\x1a\n"
_BASE64_STARTS = ("/9j/", "iVBORw0KGg")  # of a JPEG and a PNG
_BASE64_VIDEO = re.compile("AAA[AB][A-Za-z0-9+/]{4}")
_16_BIT_GREY = bytes([16, 0])  # a PNG header's bit depth and colour type
_MAX_PNG_READS = 60_000  # three for each chunk. libpng writes a chunk for every 8 kB, and a message has at most 64 MiB
_MAX_PADDING = 64  # bytes that a USB camera may leave between a JPEG's segments; more means damage


@dataclass(frozen=True)
class Jpeg:
    data: bytes
    swapped: bool  # RGB went through an encoder that expected BGR

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def measure(self) -> tuple[int, int]:
        """Returns (width, height). Makes only the checks that need no decoding."""
        try:
            height, width, _, _ = simplejpeg.decode_jpeg_header(self.data, strict=False)
        except (ValueError, KeyError):
            raise MalformedError("the image is not a JPEG") from None
        if self.data.rfind(b"\xff\xd9") < 0:
            raise MalformedError("the JPEG is cut short")
        return within_limit(width, height)

    def rgb(self) -> Pixels:
        try:
            return self._decode(strict=True)
        except ValueError as error:
            padding = re.search(r"(\d+) extraneous bytes", str(error))
            if not padding or int(padding[1]) > _MAX_PADDING:
                raise
            return self._decode(strict=False)

    def _decode(self, strict: bool) -> Pixels:
        # The video subsamples colour again, so smooth upsampling would be wasted. The fast DCT would cost 1.2 dB.
        order = "BGR" if self.swapped else "RGB"
        rgb: Pixels = simplejpeg.decode_jpeg(self.data, order, fastdct=False, fastupsample=True, strict=strict)
        return rgb


@dataclass(frozen=True)
class Png:
    """Colour or grey. Transparency is dropped."""

    data: bytes
    swapped: bool

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def measure(self) -> tuple[int, int]:
        return within_limit(*_png_size(self.data))

    def rgb(self) -> Pixels:
        return RawImage(_png_pixels(self.data, "RGB"), self.swapped).rgb()


class RawImage:
    """An array of RGB, BGR (`swapped`) or grey levels."""

    def __init__(self, array: NDArray[Any], swapped: bool) -> None:
        self.array, self.swapped = array, swapped
        self.nbytes = array.nbytes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RawImage) and _same(self.array, other.array)

    def measure(self) -> tuple[int, int]:
        shape = self.array.shape
        if self.array.dtype != np.uint8 or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
            raise MalformedError(f"the image is {self.array.dtype} {shape}, not uint8 (H, W, 3) or (H, W)")
        return within_limit(shape[1], shape[0])

    def rgb(self) -> Pixels:
        import cv2  # here, since capture never decodes

        if self.array.shape[2:] == (3,) and not self.swapped:
            return self.array
        change = cv2.COLOR_BGR2RGB if self.array.shape[2:] == (3,) else cv2.COLOR_GRAY2RGB
        return np.asarray(cv2.cvtColor(self.array, change), np.uint8)


class DepthMap:
    """16-bit distances, in an array or a PNG."""

    unit_m: float | None = None  # if its message says, which overrules the profile

    def __init__(self, sent: NDArray[Any] | bytes) -> None:
        self.sent = sent
        self.nbytes = len(sent) if isinstance(sent, bytes) else sent.nbytes

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DepthMap):
            return False
        if isinstance(self.sent, bytes) or isinstance(other.sent, bytes):
            return type(self.sent) is type(other.sent) and self.sent == other.sent
        return _same(self.sent, other.sent)

    def measure(self) -> tuple[int, int]:
        if isinstance(self.sent, bytes):
            return within_limit(*_png_size(self.sent))
        if self.sent.ndim < 2 or self.sent.shape[2:] not in ((), (1,)):
            raise MalformedError(f"the image is uint16 {self.sent.shape}, not uint8, or depth of (H, W)")
        return within_limit(self.sent.shape[1], self.sent.shape[0])

    def values(self) -> NDArray[Any]:
        """An array of shape (H, W). Raises ValueError if the PNG does not decode."""
        if not isinstance(self.sent, bytes):
            return np.asarray(self.sent.reshape(self.sent.shape[:2]), np.uint16)
        return np.asarray(_png_pixels(self.sent), np.uint16)

    def rgb(self) -> Pixels:
        """A preview: black at 0, and white at the largest distance."""
        values = self.values()
        return RawImage((values * (255 / (float(values.max()) or 1))).astype(np.uint8), swapped=False).rgb()


@dataclass(frozen=True)
class AccessUnit:
    """One frame of H.264 or HEVC. It means nothing alone: `VideoStream` turns it into a CodedFrame."""

    data: bytes

    @property
    def nbytes(self) -> int:
        return len(self.data)

    def measure(self) -> tuple[int, int]:
        raise MalformedError("the image is a frame of video, among still images")

    def rgb(self) -> Pixels:
        raise MalformedError("the image is a frame of video, among still images")


WireImage = Jpeg | Png | RawImage | DepthMap | AccessUnit | CodedFrame


def is_encoded_image(value: Any) -> bool:
    if isinstance(value, str):
        is_video = _BASE64_VIDEO.match(value) and is_annex_b(pybase64.b64decode(value[:8]))
        return bool(is_video) or value.startswith(_BASE64_STARTS)
    if not isinstance(value, bytes | memoryview):
        return False
    return bytes(value[:8]).startswith((JPEG_START, PNG_START)) or is_annex_b(value)


def wire_image(value: Any, swapped: bool) -> WireImage:
    """Wraps a field's value: an array, or a JPEG, a PNG or a frame of video as bytes or as base64 text."""
    if isinstance(value, np.ndarray):
        return DepthMap(value) if (value.dtype.kind, value.itemsize) == ("u", 2) else RawImage(value, swapped)
    if isinstance(value, bytes | memoryview):
        data = bytes(value)
        if data.startswith(PNG_START):
            return DepthMap(data) if data[24:26] == _16_BIT_GREY else Png(data, swapped)
        return AccessUnit(data) if is_annex_b(data) else Jpeg(data, swapped)
    if not isinstance(value, str):
        raise MalformedError("the image is not bytes, base64 text or an array")
    try:
        decoded = pybase64.b64decode(value)
    except ValueError:
        raise MalformedError("the image is not valid base64") from None
    return wire_image(decoded, swapped)


class _LimitedReads(io.BytesIO):
    """Stops Pillow in a PNG of countless tiny chunks, which would hold up capture."""

    _reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self._reads += 1
        if self._reads > _MAX_PNG_READS:
            raise MalformedError("the PNG has too many chunks")
        return super().read(size)


def _png_size(data: bytes) -> tuple[int, int]:
    """Checks the checksums only. Opening the PNG as an image would inflate its text chunks, and hold up capture."""
    from PIL.PngImagePlugin import ChunkStream  # here, since few rigs send PNGs

    try:
        chunks = ChunkStream(_LimitedReads(data[len(PNG_START) :])).verify()
    except (OSError, SyntaxError):
        raise MalformedError("the PNG is damaged or cut short") from None
    if chunks[:1] != [b"IHDR"] or b"IHDR" in chunks[1:] or b"IDAT" not in chunks:
        raise MalformedError("the PNG does not have one header and then pixels")
    width, height = struct.unpack_from(">II", data, 16)
    return width, height


def _png_pixels(data: bytes, mode: str | None = None) -> NDArray[Any]:
    from PIL.PngImagePlugin import PngImageFile

    try:
        image = PngImageFile(io.BytesIO(data))
        return np.asarray(image.convert(mode) if mode and image.mode != mode else image)
    except Exception:  # Pillow raises many kinds
        raise MalformedError("the PNG does not decode") from None


def _same(one: NDArray[Any], other: NDArray[Any]) -> bool:
    middle = slice(len(one) // 2, len(one) // 2 + 1)  # one line nearly always shows a difference
    return np.array_equal(one[middle], other[middle]) and np.array_equal(one, other)


def within_limit(width: int, height: int) -> tuple[int, int]:
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise MalformedError(f"the image is {width}x{height}, and the limit is {MAX_IMAGE_SIDE} a side")
    return width, height
