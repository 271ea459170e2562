"""Picks a part's values by name, from messages that name their values, such as a ROS `JointState`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from recorder.errors import suggest
from recorder.meta.profile.rig import Part
from recorder.sources.fields import Fields, MalformedError, OtherSenderError, find
from recorder.sources.protocols.base import WireProtocol

_MOST_SHOWN = 40
_INDICES = re.compile(r"\.[\d:,]+$")


class NamedValues:
    """One source's. Each part with `names` is read from a field of its own, which `added_to` makes."""

    def __init__(self, protocol: WireProtocol) -> None:
        self._protocol = protocol
        self._picks: dict[str, tuple[str, list[str]]] = {}  # by the new field: the path that was sent, and the names
        self._orders: dict[str, Sequence[str] | None] = {}  # for each list that is read by place, its first order

    def redirected(self, part: Part) -> Part:
        if not self._protocol.NAMES_VALUES:
            return part
        if (whole := _INDICES.sub("", part.field)) != part.field or not part.names:
            self._orders[whole] = None
            return part
        field = f"{part.field} [{', '.join(part.names)}]"
        self._picks[field] = part.field, part.names
        return part.model_copy(update={"field": field})

    def added_to(self, fields: Fields) -> Fields:
        if not self._picks or next(iter(self._picks)) in fields:
            return fields
        sent = {path: self._protocol.value_names(fields, path) for path, _ in self._picks.values()}
        picked = {}
        for field, (path, wanted) in self._picks.items():
            values, names = find(fields, path), sent[path]
            if names is None:
                picked[field] = values
            elif missing := [name for name in wanted if name not in names]:
                raise self._lacking(missing[0], names, sent)
            else:
                picked[field] = _picked(path, values, names, wanted)
        return {**fields, **picked}

    def require_same_order(self, fields: Fields) -> None:
        """Other parts take values by their place, which is wrong once the order changes."""
        for path, first in self._orders.items():
            names = self._protocol.value_names(fields, path)
            if first is None:
                self._orders[path] = names
            elif names and names != first:
                raise MalformedError(f"its joints or their order have changed. Use `field: {path}` with `names`")

    def _lacking(self, name: str, names: Sequence[str], sent: dict[str, Sequence[str] | None]) -> MalformedError:
        problem = f"it has no joint {name!r}. {suggest(name, (each[:80] for each in names[:_MOST_SHOWN]))}"
        if all(set(wanted).isdisjoint(sent[path] or ()) for path, wanted in self._picks.values()):
            return OtherSenderError(problem)
        return MalformedError(f"{problem} If another node publishes it, give it a source of its own")


def _picked(path: str, values: Any, names: Sequence[str], wanted: list[str]) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if len(values) != len(names):
        raise MalformedError(f"{path!r} has {len(values)} values for {len(names)} joints")
    if names == wanted:
        return list(values)
    by_name = dict(zip(names, values, strict=True))
    if len(by_name) < len(names) and (twice := [name for name in wanted if names.count(name) > 1]):
        raise MalformedError(f"it has the joint {twice[0]!r} twice")
    return [by_name[name] for name in wanted]
