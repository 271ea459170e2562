"""From a profile to the messages that it expects, and their rates."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle

import simplejpeg

from recorder.errors import InputError
from recorder.meta.profile import Profile
from recorder.meta.rig import Camera
from recorder.streams.sim.fields import Fields, Signal, Tick, part_signals
from recorder.streams.sim.packers import PACKERS, Pack
from recorder.streams.sim.scene import DEFAULT_SIZE, FIXED_VIEWS, View, draw

STATE_HZ = 100
LATCHED_HZ = 2
JPEG_QUALITY = 80
MAX_JPEG_SIDE = 65500


@dataclass(frozen=True)
class Feed:
    """One kind of message. Sources that a subscriber could not tell apart share a feed."""

    sources: list[str]
    cameras: list[str]
    endpoint: str
    topic: str
    protocol: str
    hz: int
    latency_s: float
    pack: Pack

    def message(self, tick: Tick) -> bytes:
        return self.topic.encode() + self.pack(tick)


def plan_feeds(profile: Profile) -> list[Feed]:
    groups = defaultdict(list)
    for name, source in profile.sources.items():
        groups[source.endpoint, source.topic, source.protocol].append(name)
    views = _views(profile)
    return [_feed(profile, names, views) for names in groups.values()]


def _feed(profile: Profile, names: list[str], views: dict[str, View]) -> Feed:
    first = profile.sources[names[0]]
    cameras = {name: camera for name, camera in profile.cameras.items() if camera.source in names}
    jpegs = {camera.key or name: _jpeg(name, camera, views[name]) for name, camera in cameras.items()}
    hz = profile.fps if cameras else max(STATE_HZ, profile.fps)
    return Feed(
        sources=names,
        cameras=list(cameras),
        endpoint=first.endpoint,
        topic=first.topic,
        protocol=first.protocol,
        hz=LATCHED_HZ if all(profile.sources[name].latched for name in names) else hz,
        latency_s=first.latency_s,
        pack=PACKERS[first.protocol](_fields(profile, names), jpegs),
    )


def _fields(profile: Profile, names: list[str]) -> Fields:
    fields = Fields()
    for source in (profile.sources[name] for name in names):
        if source.time_field:
            fields.add(source.time_field, lambda tick: tick.stamp)
        if source.counter_field:
            fields.add(source.counter_field, lambda tick: tick.number)
    # Wide and deep fields first, so that a single value can be an element of one.
    for feature, name, part in sorted(profile.parts(), key=lambda entry: (-entry[2].width, -entry[2].field.count("."))):
        if part.source in names:
            fields.add_vector(part.field, list(part_signals(feature, profile.features[feature], name, part)))
    return fields


def _views(profile: Profile) -> dict[str, View]:
    fixed = cycle(FIXED_VIEWS)
    return {
        name: "wrist" if re.search("wrist|hand|grip", f"{name} {camera.key}".lower()) else next(fixed)
        for name, camera in profile.cameras.items()
    }


def _jpeg(name: str, camera: Camera, view: View) -> Signal:
    size = camera.size or DEFAULT_SIZE
    if max(size) > MAX_JPEG_SIDE:
        raise InputError(f"cameras.{name}.size: a JPEG is at most {MAX_JPEG_SIDE} pixels a side. Make it smaller.")
    order = "BGR" if camera.colors == "swapped" else "RGB"
    return lambda tick: simplejpeg.encode_jpeg(draw(tick.moment, view, size, tick.stamp), JPEG_QUALITY, order, "420")
