"""Turns what was found in an episode into its automatic labels, and orders episodes by them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod

from pydantic import BaseModel, JsonValue

from recorder.dataset.read.dataset import Episode
from recorder.meta.labels import Automatic, Span

FAULT = 0.5  # the share of its quality that an episode loses for a fault


class MotionFindings(BaseModel):
    """The facts of the default annotation's result."""

    subtasks: list[Span]
    idle: list[Span]
    flaws: dict[str, float]  # the share of quality that each reason costs


def automatic_labels(episode: Episode, facts: Mapping[str, JsonValue]) -> Automatic:
    """What the ledger knows counts too, such as a camera that froze during the recording."""
    found = MotionFindings.model_validate(facts)
    flaws = dict.fromkeys(episode.record.warnings, FAULT) | found.flaws
    if episode.labels.success is False:
        flaws["marked as a failure"] = FAULT
    quality = round(prod(1 - cost for cost in flaws.values()), 3)
    reasons = sorted(flaws, key=lambda reason: -flaws[reason])
    return Automatic(subtasks=found.subtasks, idle=found.idle, quality=quality, reasons=reasons)


def worst_first(episodes: Iterable[Episode]) -> list[tuple[Episode, Automatic]]:
    """Without those that are not annotated."""
    labelled = [(episode, episode.labels.auto) for episode in episodes if episode.labels.auto]
    return sorted(labelled, key=lambda each: each[1].quality)
