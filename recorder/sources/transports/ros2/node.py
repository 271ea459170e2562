"""A ROS 2 node that only listens. It runs in a driver's process, which alone imports rclpy."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import msgpack

from recorder.errors import RecorderError, explain
from recorder.sources.transports.driver_process import Outbox
from recorder.sources.transports.ros2.definitions import definition_of, message_class

_LOOK_EVERY_S = 0.25  # at the graph, for publishers that come and go
_FULL_LOOK_EVERY_S = 2  # also if their number is the same
_UNPUBLISHED_AFTER_S = 8
_MOST_AT_ONCE = 200  # messages of one topic, so that a flood does not starve the others
_FAST_HZ = 90
_DEFER_S = 0.02  # waking costs more than passing a message on, so cameras and fast topics are read this often
_OLDEST_NS = 10**10  # of a message that the middleware holds; an older one has met a step of the clock
_IMAGE_DEPTH, _SIGNAL_DEPTH = 30, 1000  # messages that the middleware keeps while this process is held up


def no_rclpy(cause: str) -> RecorderError:
    return RecorderError(
        f"rclpy cannot be imported ({cause}). Run `source /opt/ros/DISTRO/setup.bash` first, and install the "
        "recorder for the Python that ROS uses. This is Python {}.{}.".format(*sys.version_info)
    )


@contextmanager
def listening_node() -> Iterator[Any]:
    try:
        import rclpy
        from rclpy.node import Node
        from rclpy.parameter import Parameter
        from rclpy.signals import SignalHandlerOptions
    except ImportError as error:
        raise no_rclpy(explain(error)[:100]) from None

    # rclpy has no option that leaves out the publisher of /parameter_events.
    no_publisher = SimpleNamespace(publish=lambda message: None)
    silent_node = type("SilentNode", (Node,), {"create_publisher": lambda *_, **__: no_publisher})
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = silent_node(
            f"teleop_recorder_{os.getpid()}",
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
            parameter_overrides=[Parameter("start_type_description_service", value=False)],
        )
        try:
            yield node
        finally:
            node.destroy_node()
    finally:
        context.try_shutdown()


class TopicListener:
    """Passes on one topic's messages in batches: msgpack of the type and each message's age, then their CDR bytes."""

    def __init__(self, topic: str, outbox: Outbox, has_images: bool) -> None:
        self.subscription: Any = None
        self._topic, self._outbox, self._has_images = topic, outbox, has_images
        self._wanted: tuple[str, bool, bool] | None = None  # the type; whether reliable; whether transient local
        self._schema = "", b""  # the type's name and definition
        self._dated = 0  # messages in a row, since the last look at the graph, whose arrival the middleware noted
        self._looked_s = time.monotonic()
        self._seen = 0, 0.0
        self.is_deferred = False
        self._unpublished_at = time.monotonic() + _UNPUBLISHED_AFTER_S

    def follow_publishers(self, node: Any) -> None:
        """Subscribes again whenever the publishers need another type or QoS."""
        self._outbox.alive()
        now = time.monotonic()
        self.is_deferred = self._dated > (1 if self._has_images else max(1, _FAST_HZ * (now - self._looked_s)))
        self._dated, self._looked_s = 0, now
        try:
            seen = node.count_publishers(self._topic), now // _FULL_LOOK_EVERY_S  # a count costs far less than a list
            if seen == self._seen:
                return
            self._seen = seen
            if publishers := node.get_publishers_info_by_topic(self._topic):
                self._match(node, publishers)
            elif self._wanted is None and now > self._unpublished_at:
                raise RecorderError("nothing publishes it. Check its name with `recorder probe ros2:`")
        except RecorderError as error:
            self._outbox.fail(str(error))
        except Exception as error:  # rclpy raises many kinds, and one topic must not stop the others
            self._outbox.fail(explain(error))

    def forward(self) -> None:
        handle, kind = self.subscription.handle, self.subscription.msg_type
        payloads, arrivals_ns = list[bytes](), list[int]()
        while len(payloads) < _MOST_AT_ONCE:
            now_ns = time.time_ns()
            if (taken := handle.take_message(kind, True)) is None:
                break
            noted_ns = taken[1].get("received_timestamp") or 0  # some middlewares give 0, or the time of this call
            is_dated = 0 <= now_ns - noted_ns < _OLDEST_NS
            self._dated = self._dated + 1 if is_dated else 0
            payloads.append(taken[0])
            arrivals_ns.append(noted_ns if is_dated else now_ns)
        if payloads:
            self.is_deferred &= len(payloads) < _MOST_AT_ONCE
            now_ns = time.time_ns()
            self._outbox.send([msgpack.packb((*self._schema, [max(0, now_ns - at) for at in arrivals_ns])), *payloads])

    def _match(self, node: Any, publishers: Sequence[Any]) -> None:
        from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

        types = sorted({publisher.topic_type for publisher in publishers})
        if len(types) > 1 and not (self._wanted and self._wanted[0] in types):
            raise RecorderError(f"it is published as both {types[0]} and {types[1]}. Stop one of those publishers")
        name = self._wanted[0] if self._wanted and len(types) > 1 else types[0]
        offers = [publisher.qos_profile for publisher in publishers if publisher.topic_type == name]
        # A subscription hears only the publishers that offer all that it asks for.
        is_reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        is_durable = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        if (name, is_reliable, is_durable) == self._wanted:
            return
        schema = name, definition_of(name).encode()
        qos = QoSProfile(
            depth=_IMAGE_DEPTH if self._has_images else _SIGNAL_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if is_durable else DurabilityPolicy.VOLATILE,
        )
        if self.subscription:
            self.forward()
            node.destroy_subscription(self.subscription)
            self.subscription = self._wanted = None
        self.subscription = node.create_subscription(message_class(name), self._topic, lambda _: None, qos, raw=True)
        self._wanted, self._schema = (name, is_reliable, is_durable), schema


def forward_for_ever(node: Any, listeners: Sequence[TopicListener], outbox: Outbox) -> None:
    """Uses a wait set directly, since rclpy's executor costs several times as much for each message."""
    from rclpy.impl.implementation_singleton import rclpy_implementation

    wait_set = rclpy_implementation.WaitSet(len(listeners), 0, 0, 0, 0, 0, node.context.handle)
    while True:
        outbox.alive()
        wait_set.clear_entities()
        for listener in listeners:
            listener.follow_publishers(node)
        subscribed = [listener for listener in listeners if listener.subscription]
        due, until = 0.0, time.monotonic() + _LOOK_EVERY_S
        while (now := time.monotonic()) < until:
            watched = [listener for listener in subscribed if not listener.is_deferred]
            if len(watched) == len(subscribed):
                due = until
            elif now >= due:
                due = now + _DEFER_S
                for listener in subscribed:
                    if listener.is_deferred:
                        listener.forward()
            for listener in _ready(wait_set, watched, due - now):
                listener.forward()


def _ready(wait_set: Any, listeners: Sequence[TopicListener], wait_s: float) -> list[TopicListener]:
    if not listeners:
        time.sleep(wait_s)
        return []
    wait_set.clear_entities()
    for listener in listeners:
        wait_set.add_subscription(listener.subscription.handle)
    wait_set.wait(round(wait_s * 1e9))
    return [listener for place, listener in enumerate(listeners) if wait_set.is_ready("subscription", place)]
