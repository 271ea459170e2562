"""The source that each channel of a bag stands for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from recorder.sources.discovery import FoundSource
from recorder.sources.protocols.ros2.topics import sources_in, topic_of
from recorder.sources.recordings.bags.storage import BagChannel
from recorder.sources.schemas import SchemaFrame, schema_frame

_ROS_ENCODINGS = ("cdr", "ros1")
_OTHER_ENCODINGS = ("protobuf", "json")


def endpoint_of(channel: BagChannel) -> str:
    return plain_endpoint(f"{'ros2' if channel.message_encoding in _ROS_ENCODINGS else 'file'}:{channel.topic}")


def plain_endpoint(endpoint: str) -> str:
    """One spelling for each: the first slash of a topic may be left out."""
    return f"{endpoint.partition(':')[0].lower()}:{topic_of(endpoint)}"


def schema_for(channel: BagChannel) -> SchemaFrame | str:
    """The first frame of its messages, or why they cannot be read."""
    _, encoding, name, schema_encoding, definition = channel
    if encoding not in (*_ROS_ENCODINGS, *_OTHER_ENCODINGS):
        return f"its messages are in {encoding[:40]!r}, and only ROS, Protobuf and JSON messages can be read"
    if encoding == "cdr" and not definition and schema_encoding != "ros2msg":
        from recorder.sources.recordings.bags.definitions import known_definition

        schema_encoding, definition = "ros2msg", known_definition(name)
        if not definition:
            package = name.partition("/")[0]
            return f"the bag has no definition of {name}. Source the workspace that has {package}, and try again"
    return schema_frame(name, schema_encoding, encoding, definition)


def found_sources(channels: Iterable[tuple[BagChannel, bool]]) -> list[FoundSource]:
    """Each channel comes with whether it has messages."""
    used: dict[str, list[BagChannel]] = {}
    silent: dict[str, FoundSource] = {}
    for channel, has_messages in channels:
        if has_messages:
            used.setdefault(endpoint_of(channel), []).append(channel)
        else:
            silent[endpoint_of(channel)] = FoundSource(endpoint_of(channel), "", channel.type_name, {}, "it is empty")
    topics = {topic_of(endpoint): sorted(set(map(_ros2_name, own))) for endpoint, own in used.items()}
    named = {topic_of(source.endpoint): source for source in sources_in(topics, "")}
    found = silent
    for endpoint, (channel, *_) in used.items():
        source, schema = named[topic_of(endpoint)], schema_for(channel)
        left_out = source.left_out or (schema if isinstance(schema, str) else "")
        settings = {"protocol": "mcap"} if endpoint.startswith("file:") else {}
        found[endpoint] = replace(source, endpoint=endpoint, settings=settings, left_out=left_out)
    return [found[endpoint] for endpoint in sorted(found)]


def _ros2_name(channel: BagChannel) -> str:
    name = channel.type_name
    return name.replace("/", "/msg/") if channel.message_encoding in _ROS_ENCODINGS and name.count("/") == 1 else name
