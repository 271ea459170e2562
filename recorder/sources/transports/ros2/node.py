"""A ROS 2 node that only listens. It runs in a driver's process, which alone imports rclpy."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from recorder.errors import RecorderError, explain
from recorder.sources.transports.driver_process import Outbox
from recorder.sources.transports.ros2.definitions import definition_of, message_class

_LOOK_EVERY_S = 0.25  # at the graph, for publishers that come and go
_UNPUBLISHED_AFTER_S = 5
_MOST_AT_ONCE = 50  # messages of one topic, so that a flood does not starve the others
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
    """Passes one topic's messages on as two frames: the type's name and definition, and the CDR bytes."""

    def __init__(self, topic: str, outbox: Outbox, has_images: bool) -> None:
        self.subscription: Any = None
        self._topic, self._outbox = topic, outbox
        self._depth = _IMAGE_DEPTH if has_images else _SIGNAL_DEPTH
        self._wanted: tuple[str, bool, bool] | None = None  # the type; whether reliable; whether transient local
        self._schema = b""
        self._unpublished_at = time.monotonic() + _UNPUBLISHED_AFTER_S

    def follow_publishers(self, node: Any) -> None:
        """Subscribes again whenever the publishers need another type or QoS."""
        self._outbox.alive()
        try:
            if publishers := node.get_publishers_info_by_topic(self._topic):
                self._match(node, publishers)
            elif self._wanted is None and time.monotonic() > self._unpublished_at:
                raise RecorderError("nothing publishes it. Check its name with `recorder probe ros2:`")
        except RecorderError as error:
            self._outbox.fail(str(error))
        except Exception as error:  # rclpy raises many kinds, and one topic must not stop the others
            self._outbox.fail(explain(error))

    def forward(self) -> None:
        handle, kind = self.subscription.handle, self.subscription.msg_type
        for _ in range(_MOST_AT_ONCE):
            if (taken := handle.take_message(kind, True)) is None:
                return
            self._outbox.send([self._schema, taken[0]])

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
        schema = f"{name}\n{definition_of(name)}".encode()
        qos = QoSProfile(
            depth=self._depth,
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
        if not subscribed:
            time.sleep(_LOOK_EVERY_S)
        until = time.monotonic() + _LOOK_EVERY_S
        while subscribed and (left := until - time.monotonic()) > 0:
            wait_set.clear_entities()
            for listener in subscribed:
                wait_set.add_subscription(listener.subscription.handle)
            wait_set.wait(round(left * 1e9))
            for place, listener in enumerate(subscribed):
                if wait_set.is_ready("subscription", place):
                    listener.forward()
