"""A profile describes one rig: its publishers, cameras and features. See docs/profiles.md."""

from __future__ import annotations

import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from recorder.errors import InputError, suggest
from recorder.meta.collection import CollectionInfo
from recorder.meta.schema import MAX_EPISODE_S, MAX_FPS, Encoder, Format, capture_columns, check_feature_name
from recorder.meta.typed import Typed, explained, read_yaml

MAX_PART_SIZE = 4096
SYNCED = "synced"


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise ValueError(f"{name!r} cannot be a name. Use letters, digits, '_', '-' and '.'.")
    return name


def _check_endpoint(endpoint: str) -> str:
    tcp = re.fullmatch(r"tcp://([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", endpoint.strip(), re.IGNORECASE)
    if tcp and 0 < int(tcp[2]) < 65536:
        return f"tcp://{tcp[1]}:{tcp[2]}"
    if re.fullmatch(r"ipc://.+", endpoint):
        return endpoint
    raise ValueError(f"{endpoint!r} is not an address to connect to. Write it like tcp://127.0.0.1:5555.")


Name = Annotated[str, AfterValidator(_check_name)]
Endpoint = Annotated[str, AfterValidator(_check_endpoint)]


class Source(Typed):
    endpoint: Endpoint
    protocol: Literal["gr00t-camera", "msgpack"]
    topic: str = ""
    time_field: str | None = None
    counter_field: str | None = None
    latched: bool = False
    required: bool = True
    outage_after_s: PositiveFloat | None = None
    clock: str | None = None
    latency_s: float = Field(0, ge=0, le=1)

    @property
    def clock_name(self) -> str:
        """Sources with one name share a mapping to our clock; by default, those on one host."""
        host = self.endpoint.removeprefix("tcp://").rpartition(":")[0].lower()
        return self.clock or ("localhost" if host in ("ipc", "127.0.0.1", "[::1]") else host)


class Camera(Typed):
    source: str
    key: str | None = None
    colors: Literal["normal", "swapped"] | None = None
    size: tuple[PositiveInt, PositiveInt] | None = None  # width, height
    required: bool | None = None
    outage_after_s: PositiveFloat | None = None
    detect_freeze: bool = True


class Part(Typed):
    source: str
    field: str
    names: list[str] | None = Field(None, min_length=1, max_length=MAX_PART_SIZE)
    size: int | None = Field(None, ge=1, le=MAX_PART_SIZE)

    @model_validator(mode="after")
    def _check_width(self) -> Part:
        if self.names is None and self.size is None:
            raise ValueError("its length is unknown. Add `names` or `size`.")
        if self.names and self.size and len(self.names) != self.size:
            raise ValueError(f"it has {len(self.names)} names but size {self.size}. Drop `size`, or correct the names.")
        return self

    @property
    def width(self) -> int:
        return self.size or len(self.names or ())


class Vector(Typed):
    dtype: Literal["float32", "float64", "int32", "int64", "bool"] = "float32"
    parts: dict[Name, Part] = Field(min_length=1)


class Controls(Typed):
    zmq_keys: Endpoint | None = None


class Stream(Typed):
    """A camera, or a source that feeds a feature, with the settings that it inherits filled in."""

    source: str
    is_camera: bool
    required: bool
    latched: bool
    outage_after_s: float | None = None

    def outage_ns(self, period_ns: int) -> int:
        return round(self.outage_after_s * 1e9) if self.outage_after_s else max(10**9, 3 * period_ns)


class Profile(Typed):
    name: str
    robot_type: str | None = None
    fps: int = Field(ge=1, le=MAX_FPS)
    format: Format | None = None
    align_to: str | None = None
    discards: Literal["move", "flag"] = "move"
    max_take_s: float = Field(MAX_EPISODE_S, ge=1, le=MAX_EPISODE_S)
    encoder: Encoder | None = None
    sources: dict[Name, Source] = Field(min_length=1)
    cameras: dict[Name, Camera] = {}
    features: dict[Annotated[str, AfterValidator(check_feature_name)], Vector] = {}
    controls: Controls = Controls()
    collection: CollectionInfo = CollectionInfo()
    script_config: dict[str, JsonValue] = {}

    def changed(self, **changes: object) -> Profile:
        """With these fields replaced, where they are not None, and checked again."""
        return Profile.model_validate(
            dict(self) | {name: value for name, value in changes.items() if value is not None}
        )

    def parts(self) -> list[tuple[str, str, Part]]:
        """Every part, with its feature's name and its own."""
        return [(key, name, part) for key, vector in self.features.items() for name, part in vector.parts.items()]

    def streams(self) -> dict[str, Stream]:
        """Everything that a row takes a sample from: cameras first."""
        streams = {}
        for name, camera in self.cameras.items():
            source = self.sources[camera.source]
            streams[name] = Stream(
                source=camera.source,
                is_camera=True,
                required=source.required if camera.required is None else camera.required,
                latched=source.latched,
                outage_after_s=camera.outage_after_s or source.outage_after_s,
            )
        for name in dict.fromkeys(part.source for _, _, part in self.parts()):
            shared = self.sources[name].model_dump(include={"required", "latched", "outage_after_s"})
            streams[name] = Stream(source=name, is_camera=False, **shared)
        return streams

    @model_validator(mode="after")
    def _check_references(self) -> Profile:
        users = {f"cameras.{name}": camera.source for name, camera in self.cameras.items()}
        users |= {f"features.{key}.parts.{name}": part.source for key, name, part in self.parts()}
        for where, source in users.items():
            if source not in self.sources:
                raise ValueError(f"{where}.source: there is no source {source!r}. {suggest(source, self.sources)}")
        names = [*self.cameras, *{part.source for _, _, part in self.parts()}]
        columns = [capture_columns(name)[0].lower() for name in names]
        for name, column in zip(names, columns, strict=True):
            if columns.count(column) > 1:
                raise ValueError(f"cameras: two streams would share the name {name!r}. Rename one.")
        flowing = [name for name, stream in self.streams().items() if not stream.latched]
        if not flowing:
            raise ValueError(
                "nothing would lead the rows. Add a camera, or a feature from a source that is not latched."
            )
        if self.align_to is not None and self.align_to not in flowing:
            raise ValueError(f"align_to: {self.align_to!r} cannot lead the rows. {suggest(self.align_to, flowing)}")
        return self


def built_in_profiles() -> dict[str, Path]:
    folder = Path(str(files("recorder.hardware_configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_profile(name_or_file: str | Path) -> Profile:
    built_in = built_in_profiles()
    path = Path(name_or_file).expanduser()
    if not path.is_file():
        if str(name_or_file).lower() not in built_in:
            nearby = [*built_in, *(str(other) for other in path.parent.glob("*.y*ml"))]
            raise InputError(
                f"{name_or_file} is neither a file nor a built-in profile. {suggest(name_or_file, nearby)}"
            )
        path = built_in[str(name_or_file).lower()]
    with explained(path):
        return Profile.model_validate(read_yaml(path))
