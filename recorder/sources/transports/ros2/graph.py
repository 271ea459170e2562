"""Lists the topics of the ROS graph for `recorder probe`."""

from __future__ import annotations

import json
import time
from contextlib import closing
from typing import Any

from recorder.meta.profile.rig import Source
from recorder.sources.protocols.ros2.topics import Topics
from recorder.sources.transports.driver import DriverTransport
from recorder.sources.transports.driver_process import Outbox
from recorder.sources.transports.ros2.node import listening_node

_LEAST_S = 4  # a node that misses our first call announces itself every 3 s
_SETTLED_S, _LONGEST_S = 1.5, 12  # discovery then goes on while the graph changes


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
