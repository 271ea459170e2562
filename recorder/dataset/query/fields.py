"""The fields that takes are chosen, listed and grouped by."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from recorder.dataset.query.outcomes import interventions_of, outcome_of
from recorder.dataset.read.dataset import Episode
from recorder.errors import InputError, suggest
from recorder.meta.ledger.records import REASONS

INFO_PREFIX = "info."
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True)
class TakeField:
    name: str
    of: Callable[[Episode], Any]  # a JSON value. None if the take has none, and a list if it can have several
    kind: Literal["text", "number", "time", "info"] = "text"
    words: tuple[str, ...] = ()  # values that are right even if no take has them
    is_closed: bool = False  # it has no values but `words`
    limits: tuple[float, float] = (0, math.inf)
    remedy: str = ""  # for when no take has a value

    def values(self, episode: Episode) -> list[Any]:
        found = self.of(episode)
        return found if isinstance(found, list) else [] if found in (None, "") else [found]


def local_time(episode: Episode) -> datetime | None:
    """What the station's clock showed at the start. A time that was stored in UTC is shown in this computer's zone."""
    at = episode.record.recorded_at
    return at and (at if at.utcoffset() else at.astimezone()).replace(tzinfo=None, microsecond=0)


def _dated(show: Callable[[datetime], object]) -> Callable[[Episode], object]:
    return lambda episode: (at := local_time(episode)) and show(at)


def _robot_type(episode: Episode) -> str | None:
    return episode.collection.robot_type or episode.dataset.info.robot_type


def folder_of(episode: Episode) -> Path:
    """The dataset's folder, also for an episode in its `discarded/`."""
    root = episode.dataset.root
    return root.parent if episode.dataset.holds_discards else root


def _intervention_seconds(episode: Episode) -> float:
    return sum(span.end - span.start for span in interventions_of(episode)) / episode.dataset.fps


_UNDATED = "Other tools do not store it."
FIELDS = {
    field.name: field
    for field in (
        TakeField("id", lambda e: e.id),
        TakeField("number", lambda e: e.index, "number"),
        TakeField("dataset", lambda e: folder_of(e).name),
        TakeField("path", lambda e: str(folder_of(e))),
        TakeField("task", lambda e: list(e.tasks)),
        TakeField("operator", lambda e: e.collection.operator),
        TakeField("support_operator", lambda e: e.collection.support_operator),
        TakeField("robot", lambda e: e.collection.robot_id or _robot_type(e)),
        TakeField("robot_id", lambda e: e.collection.robot_id),
        TakeField("robot_type", _robot_type),
        TakeField("lower_body_policy", lambda e: e.collection.lower_body_policy),
        TakeField("controller_model_path", lambda e: e.collection.controller_model_path),
        TakeField("profile", lambda e: e.record.profile),
        TakeField("imported_from", lambda e: e.record.imported and e.record.imported.file),
        TakeField("date", _dated(lambda at: at.date().isoformat()), "time", remedy=_UNDATED),
        TakeField("time", _dated(str), "time", remedy=_UNDATED),
        TakeField("hour", _dated(lambda at: at.hour), "number", limits=(0, 23), remedy=_UNDATED),
        TakeField("weekday", _dated(lambda at: WEEKDAYS[at.weekday()]), "text", WEEKDAYS, True, remedy=_UNDATED),
        TakeField("outcome", outcome_of, "text", ("success", "failure"), True, remedy="`recorder review` marks it."),
        TakeField("verdict", lambda e: e.verdict, "text", ("kept", "discarded"), True),
        TakeField("reason", lambda e: e.reason, "text", REASONS),
        TakeField("seconds", lambda e: e.seconds, "number"),
        TakeField("frames", len, "number"),
        TakeField(
            "quality",
            lambda e: e.labels.auto and e.labels.auto.quality,
            "number",
            limits=(0, 1),
            remedy="Run `recorder annotate` first.",
        ),
        TakeField("warnings", lambda e: e.record.problems_and_warnings),
        TakeField("interventions", lambda e: len(interventions_of(e)), "number"),
        TakeField("intervention_seconds", _intervention_seconds, "number"),
        TakeField("subtasks", lambda e: [span.name for span in e.labels.subtasks_in_force]),
        TakeField("note", lambda e: e.labels.note),
    )
}
_SYNONYMS = {
    "tasks": "task",
    "warning": "warnings",
    "intervention": "interventions",
    "subtask": "subtasks",
    "length": "seconds",
    "day": "date",
}
_HINTS = dict.fromkeys(("success", "failure", "failed"), "Write outcome = 'success', or outcome = 'failure'.")
_HINTS |= dict.fromkeys(("kept", "discarded"), "Write verdict = 'kept', or verdict = 'discarded'.")


def info_field(key: str) -> TakeField:
    return TakeField(INFO_PREFIX + key, lambda e: e.collection.extra.get(key), "info", limits=(-math.inf, math.inf))


def find_field(name: str, episodes: Iterable[Episode]) -> TakeField:
    """A field or an `--info` key, in any letter case. `info.KEY` names a key that is spelt like a field."""
    lower = name.lower()
    if lower in FIELDS:
        return FIELDS[lower]
    keys = sorted({key for episode in episodes for key in episode.collection.extra})
    bare = name[len(INFO_PREFIX) :] if lower.startswith(INFO_PREFIX) else name
    if bare in keys:
        return info_field(bare)
    if len(alike := [key for key in keys if key.casefold() == bare.casefold()]) == 1:
        return info_field(alike[0])
    if lower in _SYNONYMS:
        return FIELDS[_SYNONYMS[lower]]
    if bare != name:
        raise InputError(f"No take has the --info key {bare!r}. {suggest(bare, keys)}")
    raise InputError(f"There is no field {name!r}. {_HINTS.get(lower) or suggest(name, [*FIELDS, *keys])}")


def fields_of(episode: Episode) -> dict[str, Any]:
    """Every field, as JSON. The `--info` keys are under `info`."""
    return {name: field.of(episode) for name, field in FIELDS.items()} | {"info": dict(episode.collection.extra)}
