"""A profile's sources, cameras and features. See docs/reference/profile.md."""

from __future__ import annotations

import re
from math import prod
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from recorder.errors import suggest
from recorder.meta.format.arrays import Array
from recorder.meta.format.depth import DEFAULT_SCALE, METRES, DepthScale
from recorder.meta.format.schema import MAX_IMAGE_SIDE
from recorder.meta.profile.calibration import CalibrationSetting
from recorder.meta.user_input import UserInput
from recorder.plugins import PROTOCOLS, TRANSPORTS

MAX_PART_SIZE = 4096
MAX_WINDOW_VALUES = 2**18  # in one row
MAX_LATENCY_S = 5
SYNCED = "synced"
THIS_HOST = "localhost"
PUBLISHER_TIME = "$time"
STORED = "stored"  # pydantic's context for a journal's profile, which stays valid after a plugin is uninstalled


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ValueError(f"{name!r} cannot be a name. Use letters, digits, '_', '-' and '.'.")
    return name


def check_endpoint(endpoint: str) -> str:
    tcp = re.fullmatch(r"tcp://([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", endpoint.strip(), re.IGNORECASE)
    if tcp and 0 < int(tcp[2]) < 65536:
        return f"tcp://{tcp[1]}:{tcp[2]}"
    if re.fullmatch(r"ipc://.+", endpoint):
        return endpoint
    raise ValueError(f"{endpoint!r} is not an address to connect to. Write it like tcp://127.0.0.1:5555.")


def names_transport(place: str) -> bool:
    """Whether a typed place starts with a scheme. `camera:0` does, but `camera` and `camera:5555` are hosts."""
    scheme, colon, rest = place.partition(":")
    is_port = rest.isdecimal() and 1024 <= int(rest[:6]) < 65536
    return bool(colon) and not is_port and scheme.lower() in TRANSPORTS


Name = Annotated[str, AfterValidator(_check_name)]
ZmqEndpoint = Annotated[str, AfterValidator(check_endpoint)]
Side = Annotated[int, Field(ge=1, le=MAX_IMAGE_SIDE)]
Size = tuple[Side, Side]  # width, height
Width = Annotated[int, Field(ge=1, le=MAX_PART_SIZE)]
Names = Annotated[list[str], Field(min_length=1, max_length=MAX_PART_SIZE)]
Latency = Annotated[float, Field(ge=0, le=MAX_LATENCY_S)]
Rate = Annotated[float, Field(ge=0.01, le=100_000)]
TimeUnit = Literal["s", "ms", "us", "ns"]
Dtype = Literal["float32", "float64", "uint8", "int16", "int32", "int64", "bool"]


class Source(UserInput):
    endpoint: str
    protocol: str
    topic: str = ""
    time_field: str | None = None
    time_unit: TimeUnit | None = None
    counter_field: str | None = None
    rate_hz: Rate | None = None
    latched: bool = False
    required: bool = True
    outage_after_s: PositiveFloat | None = None
    give_up_after_s: PositiveFloat | None = None
    clock: str | None = None
    latency_s: Latency = 0
    expect: dict[str, Width] = {}  # fields that a hook needs, and how many numbers each holds
    expect_if_sent: dict[str, Width] = {}  # the same, for fields that may be absent or empty
    match: dict[str, int | str | list[str]] = {}  # a message with other values is rejected
    skip_if: dict[str, int | str] = {}  # a message with one of these is not meant for us

    @model_validator(mode="before")
    @classmethod
    def _add_transport_defaults(cls, typed: Any, info: ValidationInfo) -> Any:
        if not isinstance(typed, dict) or info.context == STORED:
            return typed
        given = {str(key).strip().lower(): value for key, value in typed.items() if value is not None}
        scheme = str(given.get("endpoint")).strip().partition(":")[0].lower()
        if given.keys() >= {"protocol", "time_field"} or scheme in ("tcp", "ipc") or scheme not in TRANSPORTS:
            return typed
        transport = TRANSPORTS.load(scheme, object)
        protocol = getattr(transport, "PROTOCOL", None)
        if not protocol or str(given.get("protocol", protocol)).strip().lower() != protocol:
            return typed
        defaults = {"protocol": protocol, "time_field": transport.TIME_FIELD}
        kept = {key: value for key, value in typed.items() if value is not None}
        return kept | {name: value for name, value in defaults.items() if name not in given}

    @field_validator("endpoint")
    @classmethod
    def _check_transport(cls, endpoint: str, info: ValidationInfo) -> str:
        scheme = endpoint.strip().partition(":")[0].lower()
        if scheme in ("tcp", "ipc") or not (info.context == STORED or scheme in TRANSPORTS):
            return check_endpoint(endpoint)
        return endpoint.strip()

    @field_validator("protocol")
    @classmethod
    def _check_protocol(cls, typed: str, info: ValidationInfo) -> str:
        name = typed.strip().lower()
        if not (info.context == STORED or name in PROTOCOLS):
            plugin = "A plugin's protocol needs an entry point in the group `recorder.protocols`."
            raise ValueError(f"there is no protocol {name!r}. {suggest(name, PROTOCOLS.names())} {plugin}")
        return name

    @property
    def transport(self) -> str:
        return self.endpoint.partition(":")[0].lower()

    @property
    def host(self) -> str:
        address = re.fullmatch(r"(?!ipc)[^:]+://(.+):\d+", self.endpoint.lower())
        return THIS_HOST if not address or address[1] in ("127.0.0.1", "[::1]") else address[1]


class Depth(UserInput):
    unit_m: float = Field(default=METRES["mm"], gt=0, le=1)  # metres for a sent value of 1
    min_m: float = Field(default=DEFAULT_SCALE.depth_min, ge=0)
    max_m: float = Field(default=DEFAULT_SCALE.depth_max, le=65.535)  # LeRobot's reader stops at 65,535 mm

    @model_validator(mode="after")
    def _check_range(self) -> Depth:
        if self.min_m >= self.max_m:
            raise ValueError("min_m is not below max_m. Correct them; both are in metres.")
        return self

    @property
    def scale(self) -> DepthScale:
        return DepthScale(depth_min=self.min_m, depth_max=self.max_m)


def _depth_settings(depth: Any) -> Any:
    return {} if depth is True else None if depth is False else depth


class Camera(UserInput):
    source: str
    key: str | None = None
    colors: Literal["normal", "swapped", "rgb", "bgr"] | None = None
    depth: Annotated[Depth | None, BeforeValidator(_depth_settings)] = None
    size: Size | None = None
    crop: tuple[NonNegativeInt, NonNegativeInt, Side, Side] | None = None  # left, top, width, height
    rotate: int = Field(default=0, multiple_of=90)  # degrees clockwise
    resize: Size | None = None
    calibration: CalibrationSetting | None = None
    required: bool | None = None
    outage_after_s: PositiveFloat | None = None
    # These three replace the source's.
    latency_s: Latency | None = None
    clock: str | None = None
    rate_hz: Rate | None = None
    detect_freeze: bool = True
    # These two make the metadata match another tool's exactly.
    last_axis: Literal["channels", "channel"] = "channels"
    listed_last: bool = False

    @property
    def swapped(self) -> bool | None:
        """Whether red and blue are swapped. None means the protocol's default."""
        return None if self.colors is None else self.colors in ("swapped", "bgr")

    def fits(self, sent: tuple[int, int]) -> bool:
        left, top, width, height = self.crop or (0, 0, 0, 0)
        return left + width <= sent[0] and top + height <= sent[1]

    def stored_size(self, sent: tuple[int, int]) -> tuple[int, int]:
        """After cropping, rotating and resizing, in that order."""
        width, height = self.crop[2:] if self.crop else sent
        return self.resize or ((height, width) if self.rotate % 180 else (width, height))


class Part(UserInput):
    source: str
    field: str
    names: Names | None = None
    size: Width | None = None
    shape: Annotated[list[Width], Field(min_length=1, max_length=4)] | None = None  # of one sample
    window: Annotated[int, Field(ge=1)] | None = None
    scale: float | list[float] = 1.0  # the stored value is `sent * scale + offset`
    offset: float | list[float] = 0.0

    @model_validator(mode="after")
    def _check_width(self) -> Part:
        if self.names is None and self.size is None and self.shape is None:
            raise ValueError("its length is unknown. Add `names` or `size`.")
        if self.shape and (self.size or (self.names and [len(self.names)] != self.shape)):
            raise ValueError("its `shape` decides its size. Drop `size` and `names`.")
        if self.width > MAX_PART_SIZE:
            raise ValueError(f"it has {self.width} values, and the most is {MAX_PART_SIZE}. Record it as a camera.")
        for name, given in (("scale", self.scale), ("offset", self.offset)):
            if isinstance(given, list) and len(given) != self.width:
                raise ValueError(f"its {name} has {len(given)} numbers. Give one, or {self.width}: one for each value.")
        if self.names and self.size and len(self.names) != self.size:
            raise ValueError(f"it has {len(self.names)} names but size {self.size}. Drop `size`, or correct the names.")
        return self

    @property
    def width(self) -> int:
        """The number of values in one sample."""
        return prod(self.shape) if self.shape else self.size or len(self.names or ())

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return tuple(self.shape or [self.width])

    @property
    def is_scaled(self) -> bool:
        return self.scale != 1 or self.offset != 0

    @property
    def scaling(self) -> str:
        """The same text however the numbers were written. Empty if they change no value."""
        settings = []
        for name, given, neutral in (("scale", self.scale, 1), ("offset", self.offset, 0)):
            each = [float(number) + 0 for number in (given if isinstance(given, list) else [given])]
            if set(each) != {neutral}:
                settings.append(f"`{name}: {each if len(set(each)) > 1 else each[0]}`")
        return " and ".join(settings)

    def scaled(self, sent: ArrayLike) -> Array:
        """The last axis of `sent` holds one sample's values."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled: Array = np.asarray(sent, np.float64) * self.scale + self.offset
        return scaled


class Vector(UserInput):
    """A feature that is joined from `parts`. With no parts, the hook makes it, and `names` or `size` declares it."""

    dtype: Dtype = "float32"
    parts: dict[Name, Part] = {}
    names: Names | str | None = None  # stored as written, so it may name groups of values
    size: Width | None = None
    next: str | None = None  # in place of those three: the feature whose value in the next row it holds

    @model_validator(mode="after")
    def _check_width(self) -> Vector:
        if self.next is not None:
            if self.parts or self.names or self.size:
                raise ValueError(f"it gets its values and names from {self.next}. Drop `parts`, `names` and `size`.")
            return self
        if self.parts and (self.names or self.size):
            raise ValueError("its parts decide its names and size. Move `names` or `size` into a part.")
        if not self.width:
            raise ValueError("it is empty. Add `parts`, or `size` if the hook makes it.")
        return self

    @model_validator(mode="after")
    def _check_joining(self) -> Vector:
        first = next(iter(self.parts.values()), None)
        for name, part in self.parts.items():
            if part.is_scaled and not self.dtype.startswith("float"):
                raise ValueError(f"{name} is scaled, which {self.dtype} cannot hold. Use `dtype: float32`.")
            if len(part.sample_shape) > 1 and len(self.parts) > 1:
                raise ValueError(f"{name} has a `shape`, so it cannot be joined. Give it a feature of its own.")
            if first and (part.window != first.window or (part.window and part.source != first.source)):
                odd = name if part.window else next(iter(self.parts))
                raise ValueError(
                    f"parts with a `window` can be joined only if they share it and their source. "
                    f"Give {odd} a feature of its own."
                )
        if self.window and prod(self.shape) > MAX_WINDOW_VALUES:
            raise ValueError(f"its window is too long. The most is {MAX_WINDOW_VALUES // self.width} samples.")
        return self

    @property
    def is_from_hook(self) -> bool:
        return not self.parts and self.next is None

    @property
    def window(self) -> int | None:
        return next((part.window for part in self.parts.values()), None)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one row."""
        shapes = [part.sample_shape for part in self.parts.values()]
        sample = shapes[0] if len(shapes) == 1 else (self.width,)
        return (self.window, *sample) if self.window else sample

    @property
    def width(self) -> int:
        named = len(self.names) if isinstance(self.names, list) else 0
        return sum(part.width for part in self.parts.values()) or self.size or named


class Hook(UserInput):
    name: str = Field(pattern=r".+:\w+$")  # `package.module:Class` or `file.py:Class`
    sources: list[str] = Field(min_length=1)
    options: dict[str, JsonValue] = {}
    folder: str | None = None  # what its relative paths start from; `load_profile` fills it in

    @property
    def is_built_in(self) -> bool:
        return re.fullmatch(r"recorder\.hardware_configs\.[a-z0-9]\w*:[A-Z]\w*Hook", self.name) is not None


class Stream(UserInput):
    """A camera, or a source that is read for its fields, with the settings that it inherits filled in."""

    source: str
    is_camera: bool
    required: bool
    latched: bool
    outage_after_s: float | None = None
    feeds_rows: bool = True  # False if it only has buttons or the script config
    host: str = THIS_HOST
    clock: str | None = None
    publisher: str | None = None  # the endpoint of our own `Publisher`, which stamps all its topics on one clock
    time_unit: TimeUnit | None = None
    latency_ns: int = 0
    rate_hz: float | None = None
