"""Turns an episode's findings into automatic labels, and ranks episodes by quality."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod

from pydantic import BaseModel, JsonValue

from recorder.dataset.read.dataset import Episode
from recorder.meta.labels import Automatic, Span

FAULT = 0.5  # the share of quality that one fault costs


class MotionFindings(BaseModel):
    subtasks: list[Span]
    idle: list[Span]
    flaws: dict[str, float]  # the share of quality that each reason costs


def automatic_labels(episode: Episode, findings: Mapping[str, JsonValue]) -> Automatic:
    """Adds the warnings from the recording, such as a frozen camera, to the scorer's findings."""
    found = MotionFindings.model_validate(findings)
    flaws = dict.fromkeys(episode.record.warnings, FAULT) | found.flaws
    if episode.labels.success is False:
        flaws["marked as a failure"] = FAULT
    quality = round(prod(1 - cost for cost in flaws.values()), 3)
    reasons = sorted(flaws, key=lambda reason: -flaws[reason])
    return Automatic(subtasks=found.subtasks, idle=found.idle, quality=quality, reasons=reasons)


def worst_first(episodes: Iterable[Episode]) -> list[tuple[Episode, Automatic]]:
    """Leaves out episodes that are not annotated."""
    labelled = [(episode, episode.labels.auto) for episode in episodes if episode.labels.auto]
    return sorted(labelled, key=lambda each: each[1].quality)
