"""A `Publisher`'s description of its streams, and the profile that is made from it."""

from __future__ import annotations

import json
import zlib
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from recorder.errors import InputError
from recorder.meta.collection import CollectionInfo
from recorder.meta.format.schema import MAX_FPS, check_feature_name
from recorder.meta.profile.profile import Profile
from recorder.meta.profile.rig import PUBLISHER_TIME, Dtype, Name, Names, Width
from recorder.meta.user_input import UserInput

TOPIC = "$describe"
MAIN_TOPIC = "robot"
# Fields of every message, under names that no feature can have.
TIME, COUNTER, LAYOUT = PUBLISHER_TIME, "$count", "$layout"


class FeatureDescription(UserInput):
    dtype: Dtype
    size: Width
    names: Names | None = None


class CameraDescription(UserInput):
    is_depth: bool = False


class TopicDescription(UserInput):
    features: dict[Annotated[str, AfterValidator(check_feature_name)], FeatureDescription] = {}
    cameras: dict[Name, CameraDescription] = {}


class Description(UserInput):
    """This comes from a socket, so it may only name fields. It cannot set an endpoint, a hook or a file."""

    fps: int = Field(ge=1, le=MAX_FPS)
    robot_type: str | None = None
    topics: dict[Name, TopicDescription] = Field(min_length=1, max_length=64)

    def layout(self) -> int:
        """A checksum that goes with each message. It shows when the publisher's joints or topics have changed."""
        topics = {name: topic.model_dump(exclude_defaults=True) for name, topic in self.topics.items()}
        return zlib.crc32(json.dumps(topics, sort_keys=True).encode())


def completed(profile: Profile, descriptions: dict[str, Description]) -> Profile:
    """Fills in the profile from the descriptions. The profile's own cameras, features and rate take priority."""
    sources: dict[str, Any] = {name: source for name, source in profile.sources.items() if name not in descriptions}
    cameras: dict[str, Any] = {}
    features: dict[str, Any] = {}
    for name, description in descriptions.items():
        for topic, content in description.topics.items():
            source = name if topic == MAIN_TOPIC or len(description.topics) == 1 else f"{name}_{topic}"
            encoding = {"protocol": "msgpack", "topic": topic, "time_field": TIME, "counter_field": COUNTER}
            sources[source] = dict(profile.sources[name]) | encoding | {"match": {LAYOUT: description.layout()}}
            if twice := (content.cameras.keys() & cameras.keys()) | (content.features.keys() & features.keys()):
                raise InputError(f"Two streams both send {min(twice)!r}. Rename it in one of the publishers.")
            for camera, image in content.cameras.items():
                own = dict(profile.cameras[camera]) if camera in profile.cameras else {}
                cameras[camera] = own | {"source": source, "depth": own.get("depth") or image.is_depth}
            for key, values in content.features.items():
                part = {"source": source, "field": key, "size": values.size, "names": values.names}
                features[key] = {"dtype": values.dtype, "parts": {_part_name(key): part}}
    first = next(iter(descriptions.values()))
    return profile.changed(
        fps=profile.fps or first.fps,
        robot_type=profile.robot_type or first.robot_type,
        collection=CollectionInfo(robot_type=first.robot_type).updated(profile.collection),
        sources=sources,
        cameras=cameras | {name: camera for name, camera in profile.cameras.items() if name not in cameras},
        features=features | profile.features,
    )


def _part_name(key: str) -> str:
    return "joints" if key in ("observation.state", "action") else key.rpartition(".")[2].replace(" ", "_") or "values"
