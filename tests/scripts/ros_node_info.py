"""Prints what the recorder's nodes publish, serve and subscribe to, as another node sees it."""

import json
import time

import rclpy

rclpy.init()
node = rclpy.create_node("observer")
time.sleep(3)
found = []
for name, space in node.get_node_names_and_namespaces():
    if name.startswith("teleop_recorder"):
        subscribed = [topic for topic, _ in node.get_subscriber_names_and_types_by_node(name, space)]
        qos = {
            topic: [each.qos_profile.reliability.name, each.qos_profile.durability.name]
            for topic in subscribed
            for each in node.get_subscriptions_info_by_topic(topic)
        }
        offers = node.get_publisher_names_and_types_by_node(name, space)
        found.append({"offers": offers + node.get_service_names_and_types_by_node(name, space), "qos": qos})
print(json.dumps(found))
