"""A bag's own words on itself: rosbag2's YAML, and an MCAP file's metadata records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from recorder.sources.recordings.base import OUTCOME_KEYS, TASK_KEYS

MAX_YAML_BYTES = 2**22
OUTCOMES = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


def bag_information(text: str) -> dict[str, Any]:
    """Every value is text. Empty if the YAML is damaged."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        content = YAML(typ="base").load(text)
    except (YAMLError, RecursionError, ValueError, TypeError, AssertionError):
        return {}
    content = content.get("rosbag2_bagfile_information", content) if isinstance(content, dict) else None
    return content if isinstance(content, dict) else {}


def custom_data(information: Mapping[str, Any]) -> dict[str, str]:
    data = information.get("custom_data")
    pairs = data.items() if isinstance(data, dict) else ()
    return {str(key).lower(): value for key, value in pairs if isinstance(value, str)}


def record_entries(records: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """The entries of all records. rosbag2 keeps a copy of its YAML in one."""
    entries = {key.lower(): value for record in records.values() for key, value in record.items()}
    copy = entries.get("serialized_metadata", "")
    is_worth_parsing = any(f"{key}:" in copy.lower() for key in (*TASK_KEYS, *OUTCOME_KEYS))
    return entries | (custom_data(bag_information(copy)) if is_worth_parsing else {})
