"""Records topics as `ros2 bag record` does, from a node of its own, until it is interrupted: FOLDER TOPIC=TYPE..."""

import sys
import time
from contextlib import suppress
from functools import partial

import rclpy
from rclpy.executors import ExternalShutdownException
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore
from sensor_msgs import msg

folder, *topics = sys.argv[1:]
rclpy.init()
node = rclpy.create_node("bag_recorder")
with rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as bag:

    def write(connection, data):
        bag.write(connection, time.time_ns(), data)

    for topic, kind in (each.split("=") for each in topics):
        connection = bag.add_connection(topic, f"sensor_msgs/msg/{kind}", typestore=get_typestore(Stores.LATEST))
        node.create_subscription(getattr(msg, kind), topic, partial(write, connection), 1000, raw=True)
    print("subscribed", flush=True)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
