"""Lists the topics of the ROS graph for `recorder probe`."""

from __future__ import annotations

import json
import re
import time
from contextlib import closing
from typing import Any

from recorder.meta.profile.rig import Source
from recorder.sources.discovery import FoundSource
from recorder.sources.transports.driver import DriverTransport
from recorder.sources.transports.driver_process import Outbox
from recorder.sources.transports.ros2.node import listening_node

Topics = dict[str, list[str]]  # the types that each is published as

_LEAST_S = 4  # a node that misses our first call announces itself every 3 s
_SETTLED_S, _LONGEST_S = 1.5, 12  # discovery then goes on while the graph changes
_OF_ROS = {"/rosout", "/parameter_events", "/clock", "/diagnostics", "/diagnostics_agg", "/robot_description"}
_NO_DATA = ("rcl_interfaces/", "lifecycle_msgs/", "diagnostic_msgs/", "statistics_msgs/", "visualization_msgs/")
_UNUSUAL = {
    "tf2_msgs/msg/TFMessage": "its transforms differ from message to message",
    "sensor_msgs/msg/PointCloud2": "a dataset has no place for a point cloud",
}
_IMAGE = "sensor_msgs/msg/Image"
_IMAGE_TRANSPORTS = ("compressed", "compressedDepth", "theora", "zstd", "ffmpeg")


class _GraphListing(DriverTransport):
    @classmethod
    def drive(cls, source: Source, outbox: Outbox) -> None:
        with listening_node() as node:
            topics: Topics = {}
            began = changed = time.monotonic()
            while (now := time.monotonic()) < min(max(began + _LEAST_S, changed + _SETTLED_S), began + _LONGEST_S):
                outbox.alive()
                time.sleep(0.1)
                if (found := _published(node)) != topics:
                    topics, changed = found, now
            outbox.send([json.dumps(topics).encode()])


def _published(node: Any) -> Topics:
    names = (name for name, _ in node.get_topic_names_and_types() if "/_" not in name)  # ROS hides the others too
    types = {name: {each.topic_type for each in node.get_publishers_info_by_topic(name)} for name in names}
    return {name: sorted(kinds) for name, kinds in sorted(types.items()) if kinds}


def list_topics() -> Topics:
    with closing(_GraphListing(Source(endpoint="ros2:", protocol="ros2"), has_images=False)) as listing:
        while not (messages := listing.receive(time.time_ns, 1)):
            listing.pollable.poll(100)
        topics: Topics = json.loads(bytes(messages[0][0][0]))
        return topics


def sources_in(topics: Topics, wanted: str) -> list[FoundSource]:
    """`wanted` is one topic, or else a namespace. A topic that is asked for by name is never left out."""
    if wanted in topics:
        return [FoundSource(f"ros2:{wanted}", _name_of(wanted), ", ".join(topics[wanted]))]
    return [
        FoundSource(f"ros2:{topic}", _name_of(topic), ", ".join(types), left_out=_reason_to_skip(topic, topics))
        for topic, types in topics.items()
        if topic.startswith(f"{wanted.rstrip('/')}/")
    ]


def _name_of(topic: str) -> str:
    words = re.sub(r"(/image(_raw|_rect(_raw)?|_color)?)?(/compressed(Depth)?)?$", "", topic).split("/")
    return "_".join(dict.fromkeys(filter(None, words))) or "camera"


def _reason_to_skip(topic: str, topics: Topics) -> str:
    kind = topics[topic][0]
    if topic in _OF_ROS or kind.startswith(_NO_DATA):
        return "it is about ROS itself"
    if kind in _UNUSUAL:
        return _UNUSUAL[kind]
    # image_transport offers each image in several forms, and makes only those that have a subscriber.
    parent, _, last = topic.rpartition("/")
    raw = parent if last in _IMAGE_TRANSPORTS else topic
    forms = [f"{raw}/compressed", raw]
    if "depth" in raw.lower():
        forms = [raw, f"{raw}/compressedDepth", f"{raw}/compressed"]
    best = next((form for form in forms if form in topics and (form != raw or topics[raw] == [_IMAGE])), topic)
    return f"it has the same images as {best}" if best != topic and (raw != topic or kind == _IMAGE) else ""
