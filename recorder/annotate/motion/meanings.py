"""What subtask names mean: which phases of an episode each name stands for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from recorder.dataset.quality.groups import words

# The kinds of phase.
FREE, GRASP, CARRY, RELEASE = "FGCR"  # in a free phase, the hands are empty
JOIN, SECOND_GRASP, FIRST_RELEASE = "jgr"  # with two hands: one holds while the other reaches, grasps or lets go

Part = Literal["early", "late", "any"]


@dataclass(frozen=True, eq=False)
class Meaning:
    needs: str  # the subtask has a phase of one of these kinds
    may_have: Mapping[str, float]  # the cost of each other phase, which no name may be there for
    part: Part = "any"  # where it lies in a phase that it shares


_TWO_HANDS = dict.fromkeys((JOIN, SECOND_GRASP, FIRST_RELEASE), 1.0)
_APPROACH = Meaning(FREE + JOIN, {GRASP: 2})
_RETURN = Meaning(FREE, {RELEASE: 3})
_GRASP = Meaning(GRASP + SECOND_GRASP, {FREE: 0.6, JOIN: 0.6})
_PICK = Meaning(GRASP + SECOND_GRASP, {FREE: 0.5, JOIN: 0.5, CARRY: 1})
_CARRY = Meaning(CARRY + JOIN, {GRASP: 3, RELEASE: 2} | _TWO_HANDS)
_HOLD = Meaning(CARRY + JOIN, {GRASP: 0.5, RELEASE: 2} | _TWO_HANDS)
_LIFT, _LOWER = replace(_CARRY, part="early"), replace(_CARRY, part="late")
_HAND_OVER = Meaning(SECOND_GRASP, {JOIN: 0.8, CARRY: 0.3, FIRST_RELEASE: 0})
_PLACE = Meaning(RELEASE + FIRST_RELEASE, {CARRY: 0.3, FREE: 0.8}, "late")
_RELEASE = Meaning(RELEASE + FIRST_RELEASE, {FREE: 0.8})
_UNKNOWN = Meaning("", {})

_VERBS = {
    "reach approach pre pregrasp": (_APPROACH,),
    "return retreat retract withdraw home leave reset": (_RETURN,),
    "grasp grab grip pinch clamp seize regrasp": (_GRASP,),
    "pick pickup take get fetch": (_PICK,),
    "lift raise": (_LIFT, _RETURN),
    "carry transport transfer bring": (_CARRY,),
    "hold": (_HOLD,),
    "move go align hover": (_CARRY, _APPROACH),
    "lower descend": (_LOWER, _APPROACH),
    "handover handoff": (_HAND_OVER, _UNKNOWN),
    "place put set deposit": (_PLACE, _LOWER),
    "release drop let ungrasp": (_RELEASE,),
}
_MEANINGS = {verb: meanings for verbs, meanings in _VERBS.items() for verb in verbs.split()}
_OF_THE_HAND = {"close": (_GRASP,), "open": (_RELEASE, _APPROACH)}  # "open drawer" means something else
_FILLERS = {"the", "a", "left", "right", "both", "robot", "arm", "arms", "hand", "hands", "gripper", "fingers"}
_SHARING_COST, _OTHER_MEANING_COST = 1.5, 0.01
# What an unknown name pays for running on into a phase. So few names keep the clearest boundaries.
_UNKNOWN_COSTS = {
    GRASP: 0.2,
    SECOND_GRASP: 0.19,
    RELEASE: 0.18,
    FIRST_RELEASE: 0.17,
    CARRY: 0.16,
    JOIN: 0.16,
    FREE: 0.14,
}


class Boundary(NamedTuple):
    phase: int
    within: Part | None = None  # None: at the phase's start. Otherwise at a turn or a slow point in that part of it
    is_optional: bool = False  # if there is no such point, the boundary is at the phase's end


def meanings_of(name: str) -> tuple[Meaning, ...]:
    """Goes by the name's first verb, so `left arm: picking up the cup` is a pick."""
    text = " ".join(words(name)).replace("hand over", "handover")
    verb, *rest = [word for word in re.findall(r"[^\W\d]+", text) if word not in _FILLERS] or [""]
    stem = re.sub("(ing|ed|es|s)$", "", verb)
    known = _MEANINGS if rest else _MEANINGS | _OF_THE_HAND
    forms = (verb, stem, stem + "e", stem[:-1] if stem[-2:] == stem[-1:] * 2 else stem)
    return next((known[form] for form in forms if form in known), (_UNKNOWN,))


def is_known(name: str) -> bool:
    return _UNKNOWN not in meanings_of(name)


def needs_a_hold(names: Sequence[str]) -> bool:
    return any(meanings_of(name)[0] in (_GRASP, _PICK, _RELEASE, _PLACE) for name in names)


def may_start_holding(names: Sequence[str]) -> bool:
    verbs = [meanings_of(name)[0] for name in names]
    is_carried = bool(names) and verbs[0] in (_CARRY, _PLACE, _RELEASE) and _APPROACH not in meanings_of(names[0])
    return is_carried and not {_GRASP, _PICK} & {*verbs}


def ends_holding(names: Sequence[str]) -> bool:
    verbs = (meanings_of(name)[0] for name in reversed(names))
    return next((verb in (_GRASP, _PICK) for verb in verbs if verb in (_GRASP, _PICK, _PLACE, _RELEASE)), False)


def returns_empty_handed(names: Sequence[str]) -> bool:
    """As in `reach,press,return`. A hand that closes for good is then at rest, and holds nothing."""
    may_be_free = all({_APPROACH, _RETURN, _UNKNOWN} & {*meanings_of(name)} for name in names)
    return bool(names) and may_be_free and meanings_of(names[-1])[0] is _RETURN


def boundaries(names: Sequence[str], kinds: str) -> list[Boundary] | None:
    """Where each name after the first begins among these phases. None if the names cannot describe them."""

    @cache
    def best(number: int, first: int) -> tuple[float, tuple[tuple[Meaning, int, int], ...]] | None:
        """The cheapest way to give the names from `number` on their first and last phases."""
        if number == len(names) or first == len(kinds):
            return (0, ()) if (number, first) == (len(names), len(kinds)) else None
        ways = []
        for rank, meaning in enumerate(meanings_of(names[number])):
            for last, cost in _extents(meaning, kinds, first):
                shared = [(last, _SHARING_COST)] if kinds[last] in (FREE, CARRY, JOIN) else []
                for following, extra in [(last + 1, 0.0), *shared]:
                    if rest := best(number + 1, following):
                        total = cost + extra + rank * _OTHER_MEANING_COST + rest[0]
                        ways.append((round(total, 6), ((meaning, first, last), *rest[1])))
        return min(ways, key=lambda way: way[0], default=None)

    if (way := best(0, 0)) is None:
        return None
    found = []
    for (before, _, last), (meaning, first, _) in pairwise(way[1]):
        part: Part = "early" if before is _LIFT else meaning.part if meaning.part == "late" else "any"
        if first == last:
            found.append(Boundary(first, part))
        elif meaning is _PLACE and kinds[last] == CARRY:  # placing begins as the object is lowered
            found.append(Boundary(last, part, is_optional=before is not _LIFT))
        else:
            found.append(Boundary(first))
    return found


def _extents(meaning: Meaning, kinds: str, first: int) -> Iterator[tuple[int, float]]:
    """Each phase at which a subtask that starts at `first` may end, and the cost."""
    cost, is_met = 0.0, meaning is _UNKNOWN
    for last, kind in enumerate(kinds[first:], first):
        if meaning is _UNKNOWN:
            cost += _UNKNOWN_COSTS[kind] * (last > first)
        elif kind in meaning.needs and (not is_met or kind in (CARRY, JOIN)):
            is_met = True
        elif kind in meaning.may_have and not (kind == GRASP and is_met and CARRY in meaning.needs):
            cost += meaning.may_have[kind]
        else:
            return
        if is_met:
            yield last, cost
