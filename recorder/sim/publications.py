"""Works out which messages a profile expects, and at which rates."""

from collections import defaultdict
from dataclasses import dataclass

from recorder.errors import InputError
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.rig import Camera
from recorder.sim import sonic
from recorder.sim.blocks import block_of, sample_rate
from recorder.sim.cameras import choose_views, image_signals
from recorder.sim.fields import FieldValues, Signal, Tick, constant, field_signals, part_signals
from recorder.sim.packers import PACKERS, multipart
from recorder.sim.world.arm import ArmJoints
from recorder.sim.world.scene import DEFAULT_SIZE
from recorder.sources.protocols.devices import device_key
from recorder.sources.stamps import PER_SECOND
from recorder.sources.windows import RATE_FIELD

STATE_HZ = 100
LATCHED_HZ = 2
USUAL_FPS = 30
NAMES = dict.fromkeys(("observation.state", "action"), ArmJoints._fields)  # what a described source sends


@dataclass(frozen=True)
class Publication:
    """One kind of message. Sources with the same endpoint, topic and protocol share one publication."""

    sources: list[str]
    cameras: list[str]
    endpoint: str
    topic: str
    protocol: str
    hz: float
    latency_s: float
    fields: FieldValues

    def message(self, tick: Tick) -> bytes:
        return self.topic.encode() + PACKERS[self.protocol](self.fields.at(tick))

    def messages(self, tick: Tick) -> list[list[bytes]]:
        """Each as its frames."""
        if self.protocol != "multipart":
            return [[self.message(tick)]]
        topic = [self.topic.encode()] if self.topic else []
        return [topic + frames for frames in multipart(self.fields.at(tick))]


def require_sendable(profile: Profile) -> None:
    for name, source in profile.sources.items():
        is_sendable = source.transport in ("tcp", "ipc") or source.protocol == "device"
        if source.protocol not in (*PACKERS, "described", "multipart") or not is_sendable:
            raise InputError(
                f"The simulator cannot send {source.protocol} at {source.endpoint}, as source {name} needs. "
                "It knows only ZeroMQ's built-in protocols, and sends no video. Run that source's own publisher."
            )


def plan_publications(profile: Profile) -> list[Publication]:
    groups = defaultdict(list)
    for name, source in profile.sources.items():
        groups[source.endpoint, source.topic, source.protocol].append(name)
    cameras = profile.cameras
    if profile.described and not any(camera.source in profile.described for camera in cameras.values()):
        cameras = dict.fromkeys(("front", "wrist"), Camera(source=profile.described[0])) | cameras
    return [_publication(profile, names, cameras) for names in groups.values()]


def _publication(profile: Profile, names: list[str], all_cameras: dict[str, Camera]) -> Publication:
    first = profile.sources[names[0]]
    cameras = {name: camera for name, camera in all_cameras.items() if camera.source in names}
    sonic_topic = sonic.TOPICS.get(first.topic) if first.protocol == "sonic-packed" else None
    fields, fps = _fields(profile, names, sonic_topic.fields if sonic_topic else {}), profile.fps or USUAL_FPS
    if first.protocol == "device":
        cameras = {name: each.model_copy(update={"key": device_key(each)}) for name, each in cameras.items()}
        for depth in filter(None, (camera.depth for camera in cameras.values())):
            fields.add_key("depth_unit_m", constant(depth.unit_m))
    _add_images(fields, image_signals(cameras, choose_views(all_cameras), first.protocol), first.protocol)
    if sonic_topic:
        hz: float = sonic_topic.hz
    elif not cameras and (rate := sample_rate(profile, names)):
        hz = rate.hz / rate.block
    elif rates := list(filter(None, [first.rate_hz, *(camera.rate_hz for camera in cameras.values())])):
        hz = max(rates)
    elif all(profile.sources[name].latched for name in names) or names == [profile.script_config_from]:
        hz = LATCHED_HZ
    else:
        hz = fps if cameras or profile.align_to in names else max(STATE_HZ, fps)
    # One message has one capture time, so cameras that share it get the least of their latencies.
    latency_s = min((first.latency_s if c.latency_s is None else c.latency_s for c in cameras.values()), default=None)
    latency_s = first.latency_s if latency_s is None else latency_s
    return Publication(names, list(cameras), first.endpoint, first.topic, first.protocol, hz, latency_s, fields)


def _stamp_in(unit: str | None) -> Signal:
    return lambda tick: tick.stamp * PER_SECOND[unit or "s"]


def _add_images(fields: FieldValues, by_key: dict[str, Signal], protocol: str) -> None:
    if protocol.endswith("-camera"):
        fields.add("timestamps", lambda tick: dict.fromkeys(by_key, tick.stamp))
        fields.add("images", lambda tick: {key: image(tick) for key, image in by_key.items()})
        return
    for key, image in by_key.items():
        (fields.add_key if protocol == "described" else fields.add)(key, image)


def _add_calibration(fields: FieldValues, camera: Camera) -> None:
    """Made-up intrinsics, with no size, so that they count as those of the image as it is sent."""
    place = camera.calibration.field if camera.calibration else None
    width, height = camera.size or DEFAULT_SIZE
    for name, value in {"fx": width, "fy": width, "cx": (width - 1) / 2, "cy": (height - 1) / 2}.items():
        fields.add(f"{place}.{name}" if place else name, constant(float(value)))


def _fields(profile: Profile, names: list[str], known: dict[str, Signal]) -> FieldValues:
    fields, sources = FieldValues(), [profile.sources[name] for name in names]
    if sources[0].protocol == "described":
        suffix = "" if names[0] == profile.described[0] else f".{names[0]}"  # feature names must be unique
        fields.add_key(f"observation.state{suffix}", lambda tick: list(tick.world.joints))
        fields.add_key(f"action{suffix}", lambda tick: list(tick.world.targets))
        return fields
    for source in sources:
        if source.time_field:
            fields.add(source.time_field, _stamp_in(source.time_unit))
        if source.counter_field:
            fields.add(source.counter_field, lambda tick: tick.number)
        for key, value in source.match.items():
            fields.add_key(key, constant(value))
    for key, signal in known.items():
        fields.add(key, signal)
    for button in profile.controls.buttons:
        if button.source in names:
            fields.add(
                button.field,
                constant("-" * (len(button.equals) + 1) if isinstance(button.equals, str) else button.equals == 0),
            )
    if profile.script_config_from in names:
        fields.add("simulated", constant(True))
    for name, its_source in profile.calibration_sources().items():
        if its_source in names:
            _add_calibration(fields, profile.cameras[name])
    has_cameras = any(camera.source in names for camera in profile.cameras.values())
    vectors, rate = [], None if has_cameras else sample_rate(profile, names)
    for feature, name, part in (each for each in profile.parts() if each[2].source in names):
        signals = list(part_signals(feature, profile.features[feature], name, part))
        if part.window and rate and rate.block > 1:
            fields.add(part.field, block_of(signals, rate))
            fields.add_key(RATE_FIELD, constant(rate.hz))
        elif len(part.sample_shape) > 1 and not {",", ":"} & {*part.field}:
            vectors.append((part.field + "".join(f".0:{side}" for side in part.sample_shape), signals))
        else:
            vectors.append((part.field, signals))
    for source in sources:
        expected = source.expect | source.expect_if_sent
        vectors += [(path, field_signals(path, size)) for path, size in expected.items()]
    # Add wide and deep fields first, so that a single value can be an element of such a field.
    for path, signals in sorted(vectors, key=lambda entry: (-len(entry[1]), -entry[0].count("."))):
        if path.partition(".")[0] not in known:
            fields.add_vector(path, signals)
    return fields
