"""Names the ROS topics of a graph or a bag, and chooses those worth recording."""

from __future__ import annotations

import re

from recorder.sources.discovery import FoundSource

Topics = dict[str, list[str]]  # the types that each is published as

_OF_ROS = {
    "/rosout",
    "/rosout_agg",
    "/parameter_events",
    "/clock",
    "/diagnostics",
    "/diagnostics_agg",
    "/robot_description",
}
_NO_DATA = (
    "rcl_interfaces/",
    "lifecycle_msgs/",
    "diagnostic_msgs/",
    "statistics_msgs/",
    "visualization_msgs/",
    "rosbag2_interfaces/",
    "dynamic_reconfigure/",
)
_UNUSUAL = {
    **dict.fromkeys(
        ["tf2_msgs/msg/TFMessage", "tf/msg/tfMessage", "foxglove.FrameTransform", "foxglove.FrameTransforms"],
        "its transforms differ from message to message",
    ),
    **dict.fromkeys(["sensor_msgs/msg/PointCloud2", "foxglove.PointCloud"], "a dataset has no place for a point cloud"),
    **dict.fromkeys(["foxglove.Log", "foxglove.SceneUpdate", "foxglove.ImageAnnotations"], "it is only for display"),
}
_IMAGE = "sensor_msgs/msg/Image"
_IMAGE_TRANSPORTS = ("compressed", "compressedDepth", "theora", "zstd", "ffmpeg")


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
    if topic in _OF_ROS or "/_" in topic or kind.startswith(_NO_DATA):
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


def topic_of(endpoint: str) -> str:
    return "/" + endpoint.partition(":")[2].strip().strip("/")
