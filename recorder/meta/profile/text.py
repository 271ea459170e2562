"""Writes a profile as YAML that a person can edit."""

from __future__ import annotations

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq


def profile_text(profile: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 10**6
    yaml.dump(_styled(profile), text)
    return text.getvalue()


def _styled(value: Any) -> Any:
    """Makes the YAML writer put each camera, each part and each list of names on one line."""
    if isinstance(value, list):
        items = CommentedSeq(map(_styled, value))
        if not any(isinstance(item, dict) for item in value):
            items.fa.set_flow_style()
        return items
    if not isinstance(value, dict):
        return value
    entries = CommentedMap({key: _styled(child) for key, child in value.items()})
    if isinstance(value.get("source"), str) or "start" in value:
        entries.fa.set_flow_style()
    return entries
