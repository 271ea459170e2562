"""Builds a profile that records everything that the probe received."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import chain, count
from typing import Any

import numpy as np

from recorder.meta.format.schema import MAX_FPS, capture_columns
from recorder.probe.endpoints import ProbedEndpoint
from recorder.probe.topics import ProbedCamera, ProbedTopic, rate_hz
from recorder.sources.description import LAYOUT

_ACTION = re.compile("action|target|cmd|command|goal", re.IGNORECASE)
_USUAL_FPS = (10, 15, 20, 25, 30, 50, 60, 90, 120)
_FPS_WITHOUT_CAMERAS = 50  # at most
_SLOWEST_CONTINUOUS_HZ = 4  # a slower topic is treated as latched: a mode or a configuration


class UniqueNames:
    """Turns untrusted text into names that are safe for files and columns, and unique even if case is ignored."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, text: str, fallback: str) -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", text))[-60:].strip("_") or fallback
        names = chain([stem], (f"{stem}_{n}" for n in count(2)))
        name = next(name for name in names if self._key(name) not in self._taken)
        self.reserve(name)
        return name

    def reserve(self, name: str) -> None:
        self._taken.add(self._key(name))

    @staticmethod
    def _key(name: str) -> str:
        return capture_columns(name)[0].lower()


class StarterProfile:
    def __init__(self, probed: Sequence[ProbedEndpoint]) -> None:
        self.snapshots: dict[str, ProbedCamera] = {}
        self.notes: list[str] = []
        self._sources: dict[str, dict[str, Any]] = {}
        self._cameras: dict[str, dict[str, Any]] = {}
        self._features: dict[str, dict[str, Any]] = {}
        self._streams, self._parts = UniqueNames(), UniqueNames()
        self._described: set[str] = set()  # features and cameras that a publisher describes
        self._rates: dict[str, float] = {}  # of the cameras and sources that could be the reference stream
        plain = [each for each in probed if not self._add_described(each)]
        topics = [(each, topic) for each in plain for topic in each.topics.values()]
        self._any_continuous = bool(self._described) or any(map(_is_continuous, (topic for _, topic in topics)))
        for endpoint, topic in sorted(topics, key=lambda entry: (not entry[1].cameras, entry[1].topic)):
            self._add_topic(endpoint, topic)

    @property
    def endpoints(self) -> set[str]:
        return {source["endpoint"] for source in self._sources.values()}

    def profile(self) -> dict[str, Any] | None:
        if not (self._described or self._rates):
            return None
        sections = {"sources": self._sources, "cameras": self._cameras, "features": self._features}
        fps = {} if self._described else {"fps": self._fps()}
        return {"name": "my_rig"} | fps | {name: section for name, section in sections.items() if section}

    def _fps(self) -> int:
        of_cameras = [rate for name, rate in self._rates.items() if name in self._cameras and rate]
        rate = of_cameras[0] if of_cameras else min(max(self._rates.values()), _FPS_WITHOUT_CAMERAS)
        usual = min(_USUAL_FPS, key=lambda fps: abs(fps - rate))
        return usual if abs(usual - rate) < 0.08 * usual else min(max(1, round(rate)), MAX_FPS)

    def _add_described(self, probed: ProbedEndpoint) -> bool:
        if probed.description is None:
            return False
        topics = probed.description.topics
        names = {name for topic in topics.values() for name in (*topic.cameras, *topic.features)}
        if not names or names & self._described:
            return False  # the caller then adds it as plain msgpack, under new names
        self._described |= names
        for topic in probed.topics.values():
            for key, camera in topic.cameras.items():
                self.snapshots[self._streams.new(key, "camera")] = camera
        for camera_name in (name for topic in topics.values() for name in topic.cameras):
            self._streams.reserve(camera_name)
        source = self._streams.new("robot", "")
        for name in topics:
            self._streams.reserve(f"{source}_{name}")
        self._sources[source] = {"endpoint": probed.endpoint, "protocol": "described"}
        return True

    def _add_topic(self, probed: ProbedEndpoint, topic: ProbedTopic) -> None:
        endpoint = probed.endpoint
        latched = not _is_continuous(topic) and (self._any_continuous or not rate_hz(topic.arrivals))
        cameras = self._name_cameras(endpoint, topic)
        not_data = (
            *topic.clocks(),
            *topic.pairs,
            topic.counter_field(),
            "v" if topic.protocol == "sonic-packed" else LAYOUT,
        )
        fields = {path: size for path, size in topic.steady().items() if path not in not_data and path.isprintable()}
        if not (cameras or fields):
            return
        source = self._streams.new(probed.found.name or topic.topic, "cams" if cameras else "state")
        settings = {
            "endpoint": endpoint,
            "protocol": None if probed.source else topic.protocol,
            "topic": topic.topic,
            "time_field": topic.time_field(),
            "counter_field": topic.counter_field(),
        }
        self._sources[source] = {name: value for name, value in settings.items() if value} | dict(probed.found.settings)
        if latched:
            self._sources[source] |= {"latched": True, "required": False}
        for name, key in cameras.items():
            self._cameras[name] = self._camera(name, source, key, topic, latched)
            if not latched:
                self._rates[name] = rate_hz(topic.cameras[key].arrivals)
        if fields and not latched:
            self._rates[source] = rate_hz(topic.arrivals)
        for path, size in fields.items():
            feature = "action" if _ACTION.search(f"{topic.topic} {path}") else "observation.state"
            feature = "observation.settings" if latched and feature != "action" else feature
            while feature in self._described:
                feature += "_extra"
            vector = self._features.setdefault(feature, {"dtype": "bool", "parts": {}})
            vector["dtype"], parts = np.result_type(vector["dtype"], *topic.dtypes[path]).name, vector["parts"]
            part = self._parts.new(re.sub(r"\b0:\d+", "", path), "value")
            parts[part] = {"source": source, "field": path}
            parts[part] |= {"names": list(topic.hints.names[path])} if path in topic.hints.names else {"size": size}

    def _name_cameras(self, endpoint: str, topic: ProbedTopic) -> dict[str, str]:
        """Returns {camera name: key} for the cameras that can be recorded."""
        keys = {}
        for key, camera in topic.cameras.items():
            if camera.latest is None:
                continue
            text = key
            if topic.protocol == "jpeg":
                text = topic.topic or f"camera {endpoint.rpartition(':')[2].rpartition('/')[2]}"
            name = self._streams.new(re.sub(r"^(observation\.)?images\.", "", text), "camera")
            self.snapshots[name] = camera
            if topic.protocol == "gr00t-camera" and key.endswith("_depth") and not camera.is_depth:
                self.notes.append(f"{name} is left out: GR00T's server sends depth as an 8-bit JPEG, which ruins it.")
            elif key and key.isprintable():
                keys[name] = key
            else:
                self.notes.append(f"{name} is left out: its key is not plain text. Rename it in the publisher.")
        return keys

    def _camera(self, name: str, source: str, key: str, topic: ProbedTopic, latched: bool) -> dict[str, Any]:
        probed = topic.cameras[key]
        camera: dict[str, Any] = {"source": source}
        if key != name and topic.protocol != "jpeg":
            camera["key"] = key
        if probed.is_depth:
            camera["depth"] = True
            self.notes.append(f"{name} is assumed to be depth in millimetres. If it is not, see docs/profiles.md.")
        else:
            camera["colors"] = "swapped" if getattr(probed.latest, "swapped", False) else "normal"
        if latched:
            camera["size"] = list(probed.size)
        if probed.is_frozen:
            camera["detect_freeze"] = False
            self.notes.append(
                f"Every image of {name} was the same, so the profile has `detect_freeze: false`. "
                "Unless it is simulated, that camera has stalled: restart it, and remove the setting."
            )
        return camera


def _is_continuous(topic: ProbedTopic) -> bool:
    return len(topic.arrivals) > 2 and rate_hz(topic.arrivals) >= _SLOWEST_CONTINUOUS_HZ
