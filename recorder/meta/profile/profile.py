"""A profile describes one rig: its publishers, cameras and features. See docs/reference/profile.md."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, model_validator

from recorder.errors import InputError, suggest
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.modality import DEFAULT_COLUMN, Modality
from recorder.meta.format.schema import MAX_EPISODE_S, MAX_FPS, Encoder, Format, capture_columns, check_feature_name
from recorder.meta.profile.built_in import built_in_profiles
from recorder.meta.profile.controls import Controls
from recorder.meta.profile.rig import PUBLISHER_TIME, Camera, Hook, Name, Part, Source, Stream, Vector, names_transport
from recorder.meta.user_input import UserInput, expanded, explained, read_yaml

KEY_CHANNEL = "keys"  # its name among the endpoints
_INHERITED = {"required", "latched", "outage_after_s", "clock", "time_unit", "latency_s", "rate_hz"}


class Profile(UserInput):
    name: str
    robot_type: str | None = None
    fps: int = Field(default=0, ge=0, le=MAX_FPS)  # 0 until a described source has sent its rate
    format: Format | None = None
    align_to: str | None = None
    discards: Literal["move", "flag"] = "move"
    raw: Literal["signals", "all", "none"] = "signals"
    max_take_s: float = Field(default=MAX_EPISODE_S, ge=1, le=MAX_EPISODE_S)
    encoder: Encoder | None = None
    sources: dict[Name, Source] = Field(min_length=1)
    cameras: dict[Name, Camera] = {}
    features: dict[Annotated[str, AfterValidator(check_feature_name)], Vector] = {}
    hook: Hook | None = None
    modality: Modality | None = None
    controls: Controls = Controls()
    collection: CollectionInfo = CollectionInfo()
    script_config: dict[str, JsonValue] = {}
    script_config_from: str | None = None

    def changed(self, **changes: object) -> Profile:
        """A validated copy with these fields replaced. None leaves a field as it is."""
        given = {name: value for name, value in changes.items() if value is not None}
        return Profile.model_validate(dict(self) | given)

    def moved(self, host: str | None = None, places: Mapping[str, str] | None = None) -> Profile:
        """A copy with every source on `host`. `places` gives some sources a HOST, PORT, HOST:PORT or endpoint."""
        endpoints: dict[str, str] = {name: source.endpoint for name, source in self.sources.items()}
        if host:
            endpoints = {name: _moved(old, host) if old.startswith("tcp:") else old for name, old in endpoints.items()}
        keys = self.controls.zmq_keys
        for name, place in (places or {}).items():
            if name in endpoints:  # sources that share its endpoint move with it
                sharing = [other for other, s in self.sources.items() if s.endpoint == self.sources[name].endpoint]
                moving = [other for other in sharing if other == name or other not in (places or {})]
                endpoints |= dict.fromkeys(moving, _moved(endpoints[name], place))
            elif name == KEY_CHANNEL:
                keys = _moved(keys or "tcp://127.0.0.1:0", place)
            else:
                raise InputError(f"{self.name} has no source {name!r}. {suggest(name, [*endpoints, KEY_CHANNEL])}")
        sources = {name: dict(source) | {"endpoint": endpoints[name]} for name, source in self.sources.items()}
        return self.changed(sources=sources, controls=dict(self.controls) | {"zmq_keys": keys})

    def with_next_state_action(self) -> Profile:
        """A copy whose action is the next row's state, in place of any that it has."""
        state, action = DEFAULT_COLUMN["state"], DEFAULT_COLUMN["action"]
        if state not in self.features:
            raise InputError(f"The action cannot be the next state: the profile has no {state}. Add that feature.")
        if action in self.features and self.features[action].is_from_hook:
            raise InputError("The action cannot be the next state: the profile's hook makes it. Take it out of both.")
        modality = self.modality
        if modality:
            moved = {
                name: entry.model_copy(update={"original_key": None})
                for name, entry in modality.state.items()
                if entry.original_key in (None, state)
            }
            others = {name: e for name, e in modality.action.items() if e.original_key not in (None, action)}
            modality = modality.model_copy(update={"action": moved | others})
        following = Vector(dtype=self.features[state].dtype, next=state)
        with explained("With the next state as the action"):
            return self.changed(features=self.features | {action: following}, modality=modality)

    @property
    def described(self) -> list[str]:
        """The sources whose description has not been received yet."""
        return [name for name, source in self.sources.items() if source.protocol == "described"]

    def parts(self) -> list[tuple[str, str, Part]]:
        """(feature name, part name, part) for every part."""
        return [(key, name, part) for key, vector in self.features.items() for name, part in vector.parts.items()]

    def stored_features(self) -> dict[str, Vector]:
        """The features, where one with `next` has the names and shape of the feature that it follows."""
        return {
            key: vector
            if vector.next is None
            else self.features[vector.next].model_copy(update={"dtype": vector.dtype})
            for key, vector in self.features.items()
        }

    def streams(self) -> dict[str, Stream]:
        """Every camera, then every source whose fields are used."""
        streams = {}
        for name, camera in self.cameras.items():
            own = camera.model_dump(include=_INHERITED, exclude_none=True)
            streams[name] = self._stream(camera.source, is_camera=True, **own)
        feeding, others = self._row_sources().values(), self._other_sources().values()
        for name in dict.fromkeys([*feeding, *others]):
            # If no row depends on a source, its silence is no outage.
            latched = self.sources[name].latched or name not in feeding
            streams[name] = self._stream(name, is_camera=False, feeds_rows=name in feeding, latched=latched)
        return streams

    def latencies_s(self) -> dict[str, float]:
        return {name: stream.latency_ns / 1e9 for name, stream in self.streams().items() if stream.latency_ns}

    def scaling(self) -> dict[str, str]:
        return {f"{name} of {key}": part.scaling for key, name, part in self.parts() if part.scaling}

    def calibration_sources(self) -> dict[str, str]:
        """By camera, where its calibration is sent rather than typed."""
        return {
            name: camera.calibration.source or camera.source
            for name, camera in self.cameras.items()
            if camera.calibration and camera.calibration.is_sent
        }

    def heard_sources(self) -> list[str]:
        """The sources to subscribe to. Those that nothing uses are heard only for `raw/`."""
        used = [stream.source for stream in self.streams().values()]
        return list(dict.fromkeys([*used, *(self.sources if self.raw != "none" else ())]))

    def _stream(self, name: str, **own: Any) -> Stream:
        source = self.sources[name]
        settings = source.model_dump(include=_INHERITED) | own
        settings["latency_ns"] = round(settings.pop("latency_s") * 1e9)
        publisher = source.endpoint if source.time_field == PUBLISHER_TIME else None
        return Stream(source=name, host=source.host, publisher=publisher, **settings)

    def _row_sources(self) -> dict[str, str]:
        """The sources that feed rows, keyed by the profile field that names each."""
        users = {f"features.{key}.parts.{name}.source": part.source for key, name, part in self.parts()}
        return users | {f"hook.sources.{n}": source for n, source in enumerate(self.hook.sources if self.hook else ())}

    def _other_sources(self) -> dict[str, str]:
        users = {f"controls.buttons.{n}.source": button.source for n, button in enumerate(self.controls.buttons)}
        of_cameras = {camera.source for camera in self.cameras.values()}  # these are heard anyway
        sent = self.calibration_sources().items()
        users |= {f"cameras.{name}.calibration.source": source for name, source in sent if source not in of_cameras}
        return users | ({"script_config_from": self.script_config_from} if self.script_config_from else {})

    def _check_next(self, key: str, followed: str) -> None:
        where, dtype = f"features.{key}.next", self.features[key].dtype
        choices = [name for name, vector in self.features.items() if vector.next is None and not vector.window]
        if followed not in choices:
            why = "has a `window` or a `next` of its own" if followed in self.features else "is no feature"
            raise ValueError(f"{where}: {followed!r} {why}. {suggest(followed, choices)}")
        own = self.features[followed].dtype
        if dtype != own and not (dtype.startswith("float") and own.startswith("float")):
            raise ValueError(f"{where}: {followed} is {own}, and {key} is {dtype}. Give {key} `dtype: {own}`.")

    @model_validator(mode="after")
    def _check_references(self) -> Profile:
        if self.described:
            return self  # checked once it is complete
        if not self.fps:
            raise ValueError("fps: is missing. Add the number of rows a second.")
        read = self._row_sources() | self._other_sources()
        for where, source in ({f"cameras.{n}.source": c.source for n, c in self.cameras.items()} | read).items():
            if source not in self.sources:
                raise ValueError(f"{where}: there is no source {source!r}. {suggest(source, self.sources)}")
        for key, vector in self.features.items():
            if vector.next is not None:
                self._check_next(key, vector.next)
            if vector.is_from_hook and self.hook is None:
                raise ValueError(f"features.{key}: it has no source. Add `parts`, or a `hook`.")
        names = [*self.cameras, *set(read.values())]
        columns = [capture_columns(name)[0].lower() for name in names]
        for name, column in zip(names, columns, strict=True):
            if columns.count(column) > 1:
                raise ValueError(f"cameras: two streams would share the name {name!r}. Rename one.")
        periodic = [name for name, stream in self.streams().items() if not stream.latched]
        if not periodic:
            raise ValueError(
                "no stream can be the reference for the rows. Add a camera, or a feature whose source is not latched."
            )
        if self.align_to is not None and self.align_to not in periodic:
            raise ValueError(
                f"align_to: {self.align_to!r} is no stream, or is latched. {suggest(self.align_to, periodic)}"
            )
        return self


def _moved(endpoint: str, place: str) -> str:
    place = place.strip()
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    if "://" in place or names_transport(place):
        return place
    if place.removeprefix(":").isdecimal():
        return f"tcp://{host}:{place.removeprefix(':')}"
    return f"tcp://{place}" if ":" in place.rpartition("]")[2] else f"tcp://{place}:{port}"


def find_profile(name_or_file: str | Path) -> Path:
    built_in, path = built_in_profiles(), expanded(name_or_file)
    if path.is_file():
        return path
    if str(name_or_file).lower() not in built_in:
        nearby = [*built_in, *(str(other) for other in path.parent.glob("*.y*ml"))]
        raise InputError(f"{name_or_file} is neither a file nor a built-in profile. {suggest(name_or_file, nearby)}")
    return built_in[str(name_or_file).lower()]


def load_profile(name_or_file: str | Path) -> Profile:
    path = find_profile(name_or_file)
    with explained(path):
        profile = Profile.model_validate(read_yaml(path))
        if (hook := profile.hook) and not hook.is_built_in:
            folder = path.resolve().parent / expanded(hook.folder or ".")
            name = str(folder / expanded(hook.name)) if ".py:" in hook.name else hook.name
            return profile.changed(hook=dict(hook) | {"name": name, "folder": str(folder)})
        return profile
