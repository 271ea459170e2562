"""Divides an episode into phases at its grasps and releases."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recorder.annotate.motion.holds import Contact, Hold
from recorder.annotate.motion.meanings import CARRY, FIRST_RELEASE, FREE, GRASP, JOIN, RELEASE, SECOND_GRASP
from recorder.text import counted

_AS_GOOD = 0.7  # a hold with this share of a chosen hold's weight cannot be left out
_TOO_WEAK = 0.1  # share of the best hold's weight


class Phases(NamedTuple):
    kinds: str  # a letter for each phase
    starts: list[int]
    is_sudden: bool  # the gripper is binary


@dataclass(frozen=True)
class PhaseRule:
    least_weight: float  # relative to the episode's best hold
    hands_apart: bool  # otherwise, holds that overlap are one hold

    def count(self, holds: Sequence[Hold]) -> int:
        ranked = self._ranked(holds)
        return sum(hold.weight >= self.least_weight * ranked[0].weight for hold in ranked)

    def phases(self, holds: Sequence[Hold], count: int) -> Phases:
        """Uses the `count` best holds, unless the episode plainly has more or fewer. The others are failed tries."""
        ranked = self._ranked(holds)
        if count and len(ranked) > count:
            count = sum(hold.weight >= _AS_GOOD * ranked[count - 1].weight for hold in ranked)
        return _phases([hold for hold in ranked[:count] if hold.weight >= _TOO_WEAK * ranked[0].weight])

    def _ranked(self, holds: Sequence[Hold]) -> list[Hold]:
        return sorted(holds if self.hands_apart else _joined(holds), key=lambda hold: -hold.weight)


def described(kinds: str) -> str:
    grasps, releases = (kinds.upper().count(kind) for kind in (GRASP, RELEASE))
    if not grasps and not releases:
        return "no grasp that moves anything"
    return " and ".join(
        counted(n, noun) if n else f"no {noun}" for n, noun in ((grasps, "grasp"), (releases, "release"))
    )


def _joined(holds: Sequence[Hold]) -> list[Hold]:
    """Joins two hands' holds that overlap. An idle hand that stays closed, or only twitches, does not count."""
    joined: list[Hold] = []
    for hold in sorted(holds, key=lambda hold: -hold.weight):
        number = next((n for n, other in enumerate(joined) if _overlap(hold, other)), None)
        if number is None:
            joined.append(hold)
        elif hold.weight > (other := joined[number]).weight / 4 and bool(hold.release) == bool(other.release):
            grasps = sorted(filter(None, (hold.grasp, other.grasp)))
            releases = sorted(filter(None, (hold.release, other.release)), reverse=True)
            joined[number] = Hold(_together(grasps), _together(releases), other.weight)
    return joined


def _overlap(one: Hold, other: Hold) -> bool:
    starts = (hold.grasp.start if hold.grasp else 0 for hold in (one, other))
    return bool(max(starts) < min(hold.release.end if hold.release else np.inf for hold in (one, other)))


def _together(contacts: Sequence[Contact]) -> Contact | None:
    """The first contact, and with it the second if they happen at the same time."""
    if len(contacts) < 2:
        return None
    start, end = min(each.start for each in contacts), max(each.end for each in contacts)
    at_once = end - start <= sum(each.end - each.start for each in contacts)
    return contacts[0]._replace(start=start, end=end) if at_once else contacts[0]


def _phases(holds: Sequence[Hold]) -> Phases:
    contacts = [(hold.grasp, 1) for hold in holds if hold.grasp] + [(h.release, -1) for h in holds if h.release]
    held = sum(hold.grasp is None for hold in holds)
    kinds, starts = [CARRY if held else FREE], [0]
    for contact, change in sorted(contacts):
        if change > 0 and held:
            kinds[-1:] = JOIN, SECOND_GRASP
        else:
            kinds.append(GRASP if change > 0 else FIRST_RELEASE if held > 1 else RELEASE)
        held += change
        kinds.append(CARRY if held else FREE)
        starts += contact.start, contact.end
    in_order = np.minimum.accumulate(starts[::-1])[::-1].tolist()
    return Phases("".join(kinds), in_order, all(contact.is_sudden for contact, _ in contacts))
