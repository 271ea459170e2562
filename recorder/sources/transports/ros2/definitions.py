"""Writes a message type's `ros2msg` definition from its Python class, so that no `.msg` file is needed."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from recorder.errors import RecorderError, explain

_SEPARATOR = "=" * 80
_MSG_NAMES = {"boolean": "bool", "octet": "byte", "float": "float32", "double": "float64"}  # by IDL's name


def message_class(type_name: str) -> Any:
    """`type_name` is like `sensor_msgs/msg/Image`."""
    module, _, name = type_name.replace("/", ".").rpartition(".")
    try:
        if not all(step.isidentifier() for step in module.split(".")) or not module.endswith((".msg", ".action")):
            raise ImportError("that is not a message type")
        package = import_module(module)
        if hasattr(package, name):
            return getattr(package, name)
        action = getattr(package, name.partition("_")[0])  # a package lists an action, but not its messages
        return getattr(import_module(action.__module__), name)
    except (ImportError, AttributeError) as error:
        raise RecorderError(
            f"its type {type_name} cannot be loaded ({explain(error)}). "
            f"Source the workspace that has {type_name.partition('/')[0]}, and start again"
        ) from None


def definition_of(type_name: str) -> str:
    """The type's fields, then those of each type that it uses, as rosbag2 stores them."""
    texts: dict[str, str] = {}
    wanted = [type_name]
    for name in wanted:
        if name not in texts:
            kind = message_class(name)
            fields = zip(kind.get_fields_and_field_types(), kind.SLOT_TYPES, strict=True)
            texts[name] = "".join(f"{_type_text(slot, wanted)} {field}\n" for field, slot in fields)
    first, *others = texts.items()
    return first[1] + "".join(f"{_SEPARATOR}\nMSG: {_short(name)}\n{text}" for name, text in others)


def _type_text(slot: Any, used: list[str]) -> str:
    """`slot` is one of the types in `rosidl_parser.definition`. Adds any message type in it to `used`."""
    bound = f"<={slot.maximum_size}" if hasattr(slot, "maximum_size") else ""
    if hasattr(slot, "value_type"):
        return f"{_type_text(slot.value_type, used)}[{getattr(slot, 'size', bound)}]"
    if hasattr(slot, "namespaces"):
        used.append("/".join([*slot.namespaces, slot.name]))
        return _short(used[-1])
    if hasattr(slot, "typename"):
        return str(_MSG_NAMES.get(slot.typename, slot.typename))
    return ("wstring" if "WString" in type(slot).__name__ else "string") + bound


def _short(type_name: str) -> str:
    return type_name.replace("/msg/", "/")
