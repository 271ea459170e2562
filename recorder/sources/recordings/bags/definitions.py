"""Finds the definition of a message type for a bag that has none, as those of ROS 2 Humble and earlier."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from pathlib import Path

from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore


def known_definition(type_name: str) -> bytes:
    """From a sourced workspace's `.msg` files, or else from Humble's standard types. Empty if it is in neither."""
    return _definition(type_name, os.environ.get("AMENT_PREFIX_PATH", ""))


@lru_cache(256)
def _definition(type_name: str, prefixes: str) -> bytes:
    store, wanted = Typestore(), [type_name]
    try:
        for name in wanted:
            if name not in store.fielddefs:
                text = _installed(name, prefixes)
                found = _standard().fielddefs if text is None else get_types_from_msg(text, name)
                store.fielddefs[name] = found[name]
                wanted += re.findall(r"\w+/msg/\w+", repr(found[name][1]))
        return store.generate_msgdef(type_name, ros_version=2)[0].encode() or b"\n"
    except (KeyError, TypesysError, RecursionError):
        return b""


def _installed(type_name: str, prefixes: str) -> str | None:
    if not re.fullmatch(r"\w+/msg/\w+", type_name):
        return None
    paths = (Path(prefix, "share", f"{type_name}.msg") for prefix in prefixes.split(os.pathsep) if prefix)
    return next((path.read_text("utf-8", "replace") for path in paths if path.is_file()), None)


@lru_cache(1)
def _standard() -> Typestore:
    return get_typestore(Stores.ROS2_HUMBLE)
