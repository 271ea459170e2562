"""Writes messages with ROS 1's own library, on Debian's Python: PATH COMPRESSION closed|killed, and JSON on stdin."""

import base64
import json
import os
import sys

import genpy
import rosbag
from sensor_msgs import msg

path, compression, ending = sys.argv[1:]
bag = rosbag.Bag(path, "w", compression=compression, chunk_threshold=30_000)
for log_ns, topic, type_name, values in json.load(sys.stdin):
    stamp = values.pop("header")["stamp"]
    if "data" in values:
        values["data"] = base64.b64decode(values["data"])
    message = getattr(msg, type_name.partition("/")[2])(**values)
    message.header.stamp = genpy.Time(stamp["sec"], stamp["nanosec"])
    bag.write(topic, message, genpy.Time(*divmod(log_ns, 10**9)))
if ending == "killed":
    bag._file.flush()
    os._exit(0)
bag.close()
