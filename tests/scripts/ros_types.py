"""Fills every installed message type at random, has rclpy serialise it, and decodes it without ROS."""

import json
import random
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from rclpy.serialization import serialize_message

from recorder.sources.protocols.ros2.decoding import decode_message
from recorder.sources.schemas import schema_frame
from recorder.sources.transports.ros2.definitions import definition_of, message_class

rng = random.Random(0)


def filled(kind):
    """The message, and its values as plain maps."""
    pairs = dict(zip(kind.get_fields_and_field_types(), map(value, kind.SLOT_TYPES), strict=True))
    return kind(**{name: pair[0] for name, pair in pairs.items()}), {name: pair[1] for name, pair in pairs.items()}


def value(slot):
    if hasattr(slot, "value_type"):
        length = getattr(slot, "size", None) or rng.randint(0, min(3, getattr(slot, "maximum_size", 3)))
        pairs = [value(slot.value_type) for _ in range(length)]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if hasattr(slot, "namespaces"):
        return filled(getattr(import_module(".".join(slot.namespaces)), slot.name))
    name, number = getattr(slot, "typename", "string"), rng.randrange(256)
    if name == "octet":
        return bytes([number]), number
    plain = {"string": "é" * (number % 5), "boolean": number > 127, "float": number / 4, "double": number / 7}
    return (plain.get(name, number if name.startswith("u") else number - 128),) * 2


def plain(decoded):
    if isinstance(decoded, dict):
        return {name: plain(inner) for name, inner in decoded.items()}
    if isinstance(decoded, np.ndarray | memoryview):
        return np.ravel(decoded).tolist()
    return list(map(plain, decoded)) if isinstance(decoded, list) else decoded


names = [f"{path.parts[-3]}/msg/{path.stem}" for path in sorted(Path(sys.prefix).glob("share/*/msg/*.msg"))]
wrong = set()
for name in names * 10:
    message, expected = filled(message_class(name))
    schema = schema_frame(name, "ros2msg", "cdr", definition_of(name).encode())
    if plain(decode_message(schema, serialize_message(message))) != expected:
        wrong.add(name)
print(json.dumps({"types": len(names), "wrong": sorted(wrong), "numpy": np.__version__}))
