"""Builds a profile from what the probe heard, and keeps the reason for each choice."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from recorder.meta.profile.profile import Profile
from recorder.probe.cameras import (
    NamedCamera,
    camera_entry,
    camera_stem,
    choose_fps,
    find_intrinsics,
    is_slower,
    usual_rate,
)
from recorder.probe.clocks import clock_questions
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.features import lay_out
from recorder.probe.parts import LeftOut, ProbedPart, parts_of
from recorder.probe.roles import SIGNALS
from recorder.probe.stated import stated_parts
from recorder.probe.timing import ProbedTimes
from recorder.probe.topics import ProbedTopic
from recorder.probe.values import ProbedCamera
from recorder.probe.words import VELOCITY, UniqueNames, among
from recorder.sources.description import Description, completed
from recorder.sources.protocols.ros2.protocol import BY_ARRIVAL

_INCIDENTAL = {"buttons", "settings", "diagnostics"}
_NO_CAMERA = "calibration that fits no camera. See `calibration` in docs/reference/profile.md"


class StarterProfile:
    def __init__(self, probed: Sequence[ProbedEndpoint], next_state: bool = False) -> None:
        """With `next_state`, the caller will replace the action, so nothing is said of the one that was found."""
        self.snapshots: dict[str, ProbedCamera] = {}
        self.notes: list[str] = []
        self.left_out: list[LeftOut] = []
        self.described: dict[str, ProbedEndpoint] = {}  # by source
        self.source_names: dict[ProbedTopic, str] = {}
        self.source_guesses: dict[str, str] = {}
        self._sources: dict[str, dict[str, Any]] = {}
        self._streams = UniqueNames()
        self._taken: set[str] = set()  # features and cameras that a publisher describes
        plain = [each for each in probed if not self._add_described(each)]
        topics = {topic: each for each in plain for topic in each.topics.values()}
        self._any_continuous = bool(self.described) or any(topic.is_continuous for topic in topics)
        self.cameras = [camera for topic in topics for camera in self._name_cameras(topic)]
        parts = self._find_parts(topics)
        self.fps, self.why_fps = self._choose_fps(parts)
        # The first camera leads the rows.
        self.cameras.sort(key=lambda c: (abs(usual_rate(c.timeline.rate_hz) / self.fps - 1) > 0.1, self._is_slow(c)))
        self.features, notes = lay_out(parts, self.fps, self._taken, next_state)
        for topic, endpoint in topics.items():
            self._add_source(endpoint, topic, [part for part in parts if part.topic is topic])
        self._cameras = {camera.name: self._camera(camera) for camera in self.cameras}
        self.notes += notes
        self.question: str | None = None  # the recorder will not start until the profile answers it
        if profile := self.profile():
            self._check_clocks(Profile.model_validate(profile))

    @property
    def endpoints(self) -> set[str]:
        return {source["endpoint"] for source in self._sources.values()}

    def profile(self) -> dict[str, Any] | None:
        feeding = [part.topic for feature in self.features.values() for part in feature.parts]
        streams = [self.source_names[topic] for topic in (*feeding, *(camera.topic for camera in self.cameras))]
        if not self.described and all(self._sources[name].get("latched") for name in streams):
            return None
        features = {
            key: {
                "dtype": feature.dtype,
                "parts": {part.name: feature.entry(part, self.source_names[part.topic]) for part in feature.parts},
            }
            for key, feature in self.features.items()
        }
        sections = {"sources": self._sources, "cameras": self._cameras, "features": features}
        fps = {} if self.described else {"fps": self.fps}
        return {"name": "my_rig"} | fps | {name: section for name, section in sections.items() if section}

    def _add_described(self, probed: ProbedEndpoint) -> bool:
        if probed.description is None:
            return False
        topics = probed.description.topics
        names = {name for topic in topics.values() for name in (*topic.cameras, *topic.features)}
        if not names or names & self._taken:
            return False  # the caller then adds it as plain msgpack, under new names
        self._taken |= names
        for topic in probed.topics.values():
            for key, camera in topic.cameras.items():
                self.snapshots[self._streams.new(key, "camera")] = camera
        for camera_name in (name for topic in topics.values() for name in topic.cameras):
            self._streams.reserve(camera_name)
        source = self._streams.new("robot", "")
        for name in topics:
            self._streams.reserve(f"{source}_{name}")
        self._sources[source] = {"endpoint": probed.endpoint, "protocol": "described"}
        self.described[source] = probed
        return True

    def _descriptions(self) -> dict[str, Description]:
        return {name: each.description for name, each in self.described.items() if each.description}

    def _name_cameras(self, topic: ProbedTopic) -> list[NamedCamera]:
        cameras = []
        for key, camera in topic.cameras.items():
            if camera.latest is None:
                self.left_out.append(LeftOut(topic, key, f"unreadable: {camera.problem}"))
                continue
            name = self._streams.new(camera_stem(topic, key), "camera")
            self.snapshots[name] = camera
            if topic.protocol == "gr00t-camera" and key.endswith("_depth") and not camera.is_depth:
                self.left_out.append(LeftOut(topic, key, "GR00T's server sends depth as an 8-bit JPEG, which ruins it"))
            elif key and key.isprintable():
                cameras.append(NamedCamera(name, key, topic, camera, topic.timeline(camera)))
            else:
                self.left_out.append(LeftOut(topic, key, "its name is not plain text"))
        return cameras

    def _find_parts(self, topics: Iterable[ProbedTopic]) -> list[ProbedPart]:
        parts: list[ProbedPart] = []
        for topic in topics:
            own, left_out = parts_of(topic) if topic.found.layout is None else stated_parts(topic)
            parts += own
            self.left_out += left_out
        calibration = [part for part in parts if part.role.kind == "calibration"]
        used = find_intrinsics(self.cameras, calibration)
        self.left_out += [LeftOut(part.topic, part.field, _NO_CAMERA) for part in calibration if part not in used]
        read = [camera.intrinsics for camera in self.cameras if camera.intrinsics]
        self.left_out = [entry for entry in self.left_out if not _is_read_with(entry, read)]
        return [part for part in parts if part not in calibration]

    def _choose_fps(self, parts: Sequence[ProbedPart]) -> tuple[int, str]:
        if description := next(iter(self._descriptions().values()), None):
            return description.fps, ""
        streams = [*(part.topic for part in parts), *(camera.topic for camera in self.cameras)]
        if rows_per_s := max((topic.found.rows_per_s for topic in streams), default=0):
            return rows_per_s, ""
        topics = dict.fromkeys(part.topic for part in parts if not self._is_seldom(part.topic))
        cameras = [camera.timeline.rate_hz for camera in self.cameras if not self._is_seldom(camera.topic)]
        return choose_fps(cameras, [topic.timeline().rate_hz for topic in topics])

    def _is_seldom(self, topic: ProbedTopic) -> bool:
        return not topic.is_continuous and (self._any_continuous or not topic.timeline().rate_hz)

    def _is_slow(self, camera: NamedCamera) -> bool:
        return self._is_seldom(camera.topic) or is_slower(camera.timeline, self.fps)

    def _add_source(self, probed: ProbedEndpoint, topic: ProbedTopic, parts: Sequence[ProbedPart]) -> None:
        """A source that feeds nothing is still listed, so that its messages stay in raw/."""
        has_cameras = any(camera.topic is topic for camera in self.cameras)
        if not (has_cameras or topic.fields):
            return
        name = self._streams.new(topic.label, self._contents(topic, parts), "_source" if has_cameras else "")
        self.source_names[topic] = name
        is_known, others = probed.source is not None, probed.sharing(topic)
        settings = {
            "endpoint": probed.endpoint,
            "protocol": not is_known and topic.protocol,
            "topic": topic.topic,
            "time_field": topic.time_field() != topic.reader.source.time_field and topic.time_field(),
            "counter_field": not others and topic.counter_field(),
        }
        source = self._sources[name] = {key: value for key, value in settings.items() if value}
        source |= probed.found.settings
        if others and topic.tag:
            source |= self._only(name, topic.tag, [other.tag for other in others if other.tag])
        if name_lists := {path: names for part in parts for path, names in part.name_lists.items()}:
            source["match"] = source.get("match", {}) | name_lists
        source |= self._pace(name, topic, parts, has_cameras)
        if topic.protocol == "ros2" and topic.has_unusable_stamps and not source.get("latched"):
            source["time_field"] = BY_ARRIVAL
            self.source_guesses.setdefault(name, "by arrival: its stamps are coarse, or do not keep pace with time")
        times = [field.path for field in topic.fields.values() if field.is_time and not topic.found.rows_per_s]
        is_stamped = topic.timeline().stamps or any(c.timeline.stamps for c in self.cameras if c.topic is topic)
        if times and not is_stamped and not source.get("latched"):
            self.notes.append(
                f"{name} is dated by arrival: {times[0]} is too coarse for a stamp, or does not keep pace with time."
            )

    def _contents(self, topic: ProbedTopic, parts: Sequence[ProbedPart]) -> str:
        """What to call a source that has no topic. The operator sees this name when it fails."""
        cameras = [camera.name for camera in self.cameras if camera.topic is topic]
        if cameras and not parts:
            return cameras[0] if len(cameras) == 1 else "cams"
        kinds = {part.role.kind for part in parts}
        kinds = kinds - _INCIDENTAL or kinds
        return kinds.pop() if len(kinds) == 1 else "state"

    def _only(self, name: str, tag: tuple[str, str], others: Sequence[tuple[str, str]]) -> dict[str, Any]:
        """The setting that keeps other kinds of message out. `skip_if` has one value for each field."""
        if len(dict(others)) == len(others):
            return {"skip_if": dict(others)}
        self.notes.append(
            f"{name} shares its topic with {len(others)} other kinds of message, and will warn that it skips them. "
            "Give each kind a topic of its own."
        )
        return {"match": dict([tag])}

    def _pace(self, name: str, topic: ProbedTopic, parts: Sequence[ProbedPart], has_cameras: bool) -> dict[str, Any]:
        """The settings for a source that is slower than the rows, or that no take should wait for."""
        timeline, kinds = topic.timeline(), {part.role.kind for part in parts}
        is_slow = bool(parts) and not has_cameras and is_slower(timeline, self.fps)
        may_rest = bool(parts) and not has_cameras and self._has_other_lead(topic)
        if may_rest and kinds <= _INCIDENTAL:
            self.source_guesses[name] = "latched, and not required: no take depends on it"
            return {"latched": True, "required": False}
        if self._is_seldom(topic) or (may_rest and is_slow and not timeline.is_steady and kinds.isdisjoint(SIGNALS)):
            if parts or has_cameras:
                self.source_guesses[name] = "latched: it is seldom sent, so rows take its latest value"
            # The zeros of a source that has not been heard must not pass for a state or an action.
            return {"latched": True} if kinds - _INCIDENTAL else {"latched": True, "required": False}
        is_velocity = among([*topic.words, *(word for part in parts for word in part.words)], VELOCITY)
        if may_rest and kinds == {"command"} and not is_velocity and self._rests(topic):  # a target holds by itself
            self.source_guesses[name] = "latched: it is sent only at times, so rows take its latest value"
            return {"latched": True}
        if is_slow:
            self.source_guesses[name] = f"rate_hz: {usual_rate(timeline.rate_hz)}, slower than the rows"
            return {"rate_hz": usual_rate(timeline.rate_hz)}
        return {}

    def _rests(self, topic: ProbedTopic) -> bool:
        """Whether it falls silent while a camera or a state goes on, unlike in a paused recording."""
        parts = (part for feature in self.features.values() for part in feature.parts)
        others = [*(part.topic for part in parts if part.role.kind == "state"), *(c.topic for c in self.cameras)]
        middles = ((start + end) / 2 for start, end in topic.timeline().silences())
        return any(other.timeline().flows_at(middle) for middle in middles for other in others)

    def _has_other_lead(self, topic: ProbedTopic) -> bool:
        parts = (part for feature in self.features.values() for part in feature.parts)
        others = [part.topic for part in parts if part.role.kind not in _INCIDENTAL]
        steady = (
            other.is_continuous and other.timeline().is_steady for other in dict.fromkeys(others) if other is not topic
        )
        return bool(self.described) or any(not self._is_seldom(c.topic) for c in self.cameras) or any(steady)

    def _camera(self, camera: NamedCamera) -> dict[str, Any]:
        is_latched = self._is_seldom(camera.topic)
        if not is_latched and is_slower(camera.timeline, self.fps) and not camera.timeline.is_steady:
            self.notes.append(f"{camera.name} is slower than the rows, and unsteady. Check its light, cable and link.")
        if camera.probed.is_frozen and not camera.topic.found.is_simulated:
            self.notes.append(
                f"Every image of {camera.name} was the same, so the profile has `detect_freeze: false`. "
                "Unless it is simulated, that camera has stalled: restart it, and remove the setting."
            )
        return camera_entry(camera, self.source_names, self.fps, is_latched)

    def _check_clocks(self, profile: Profile) -> None:
        timelines: dict[str, ProbedTimes] = {name: topic.timeline() for topic, name in self.source_names.items()}
        timelines |= {camera.name: camera.timeline for camera in self.cameras}
        if self.described:
            profile = completed(profile, self._descriptions())
            heard = {(e.endpoint, t.topic): t.timeline() for e in self.described.values() for t in e.topics.values()}
            for name, stream in profile.streams().items():
                source = profile.sources[stream.source]
                timelines.setdefault(name, heard.get((source.endpoint, source.topic), ProbedTimes([])))
        self.question, warnings = clock_questions(profile, timelines)
        self.notes += warnings


def _is_read_with(entry: LeftOut, intrinsics: Sequence[tuple[ProbedTopic, str]]) -> bool:
    """Whether a field that is in no feature, such as `width` or `model`, is part of a camera's calibration."""
    parent, _, key = entry.path.rpartition(".")
    return (entry.topic, parent) in intrinsics and key in ("width", "height", "model", "distortion_model")
