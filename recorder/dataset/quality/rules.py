"""Says what is wrong with a take, in sentences short enough to speak. `measure` supplies the input.

Some faults are faults in any task (NaN, a black camera). Others depend on the task (which hand moves, how long a take
lasts). Those are judged against the task's other takes, and give no warning if there are no others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from recorder.dataset.quality.groups import MAIN_COLUMNS, words
from recorder.dataset.quality.peers import Metric, TaskTakes
from recorder.meta.format.modality import section_of
from recorder.meta.ledger.measures import CameraMeasures, Kind, Measures

PEERS = 20  # a new take is compared with at most this many earlier ones
FOLLOWED = 0.3  # of a command's moves. Then the command is the limb's target

_STILL = 0.1  # of the range that the other takes cover
_USUALLY, _OFTEN = 2 / 3, 1 / 4  # of the other takes
_NOISE, _NOISE_SHARE = 0.01, 0.02  # a group is unused if it moves less than this, or this share of its column
_ASTRAY = 0.2  # of the command's range
_HELD = 0.6  # of a limb's travel, or of a camera's sampled images
_STUCK_S, _READINGS_STUCK_S = 2, 0.5
_LENGTH_PEERS, _LENGTH_FACTOR = 3, 2.5

Key = TypeVar("Key", bound=Hashable)


class Flaw(NamedTuple):
    text: str
    spoils: bool = False  # the take teaches a policy nothing true, so advice to discard it is deserved
    is_shared: bool = False  # it comes from the rig or the task, so it is said once and not for each take
    column: str | None = None  # that is all zero


def judge(take: Measures, peers: Sequence[Measures]) -> list[str]:
    """The take's own warnings. `peers` are other kept takes of the same task. There may be none."""
    return own_warnings(flaws_of(take, peers))


def own_warnings(flaws: Sequence[Flaw]) -> list[str]:
    return [flaw.text for flaw in flaws if not flaw.is_shared]


def flaws_of(take: Measures, peers: Sequence[Measures]) -> list[Flaw]:
    return _flaws(take, TaskTakes([*peers, take]))


def flaws_of_all(takes: Mapping[Key, Measures]) -> dict[Key, list[Flaw]]:
    """Judges each take against all the other takes of its task."""
    by_task: dict[str, list[Measures]] = defaultdict(list)
    for take in takes.values():
        by_task[take.task].append(take)
    tasks = {task: TaskTakes(each) for task, each in by_task.items()}
    return {key: _flaws(take, tasks[take.task]) for key, take in takes.items()}


def spoken_camera(key: str) -> str:
    place = [word for word in words(key) if word not in ("observation", "images", "image", "cam", "camera")]
    return " ".join(["camera", *place] if "".join(place).isdigit() else [*place, "camera"])


def _flaws(take: Measures, task: TaskTakes) -> list[Flaw]:
    found = [Flaw(f"{_column(key)} has NaN", spoils=key in MAIN_COLUMNS) for key in take.non_finite]
    for key in take.cameras:
        if fault := _camera(take, key, task):
            found.append(Flaw(f"{spoken_camera(key)} {fault}", spoils=fault.startswith("is ")))
    dead = dict(_dead_columns(take, task))
    found += dead.values()
    names = [name for name, motion in take.groups.items() if motion.column not in dead]
    held = [name for name in names if take.groups[name].held >= _HELD]
    froze = [name for name in names if take.groups[name].frozen_s >= _READINGS_STUCK_S and name not in held]
    for limbs, fault in ((held, "readings are held for many rows"), (froze, "readings froze")):
        if limbs:
            subject = "state" if len(limbs) > 1 else _limb(limbs[0])
            found.append(Flaw(f"{subject} {fault}", spoils=limbs is held))
    for name in (name for name in names if name not in (*held, *froze)):
        found += _motion(take, name, task)
    found += map(Flaw, _length(take, task))
    first = {flaw.text: flaw for flaw in sorted(found, key=lambda flaw: not flaw.is_shared)}  # a take's own wins
    return [first[text] for text in dict.fromkeys(flaw.text for flaw in found)]


def _column(key: str) -> str:
    return " ".join(words(key.removeprefix("observation.")))


def _limb(name: str) -> str:
    return " ".join(words(name.partition(".")[2]))


def _of_camera(field: str, take: Measures, key: str) -> float | None:
    return float(getattr(take.cameras[key], field)) if key in take.cameras else None


def _of_group(field: str, take: Measures, name: str) -> float | None:
    """Older measures lack these fields, or took forces for jumps."""
    return float(getattr(take.groups[name], field)) if name in take.groups and take.is_current else None


def _widest(take: Measures, column: str) -> float | None:
    return max((motion.span for motion in take.groups.values() if motion.column == column), default=None)


def _span(take: Measures, name: str) -> float | None:
    """0 if it is only noise beside the like values of its column."""
    if (own := take.groups.get(name)) is None:
        return None
    alike = (
        m
        for m in take.groups.values()
        if m.column == own.column and (m.kind is Kind.SENSOR) == (own.kind is Kind.SENSOR)
    )
    return own.span if own.span > _NOISE_SHARE * max(motion.span for motion in alike) else 0


_BLACK, _BLOWN, _STUCK = (partial(_of_camera, field) for field in ("black", "blown", "stuck_s"))
_JUMP, _FOLLOWED, _GAP = (partial(_of_group, field) for field in ("jump", "followed", "astray"))


def _camera(take: Measures, key: str, task: TaskTakes) -> str | None:
    def is_usual(metric: Metric, limit: float) -> bool:
        return task.share_over(limit, metric, key, take) >= _USUALLY

    view: CameraMeasures = take.cameras[key]
    if view.black >= 0.5:
        return "is black"
    if view.blown >= 0.5:
        return "is blown out"
    if view.frozen:
        return "is frozen"
    # A wrist camera may go dark in a drawer in every take.
    if view.black >= 0.15 and not is_usual(_BLACK, 0):
        return "went black"
    if view.blown >= 0.15 and not is_usual(_BLOWN, 0):
        return "was blown out"
    if view.held >= _HELD:
        return "holds its images for many rows"
    if view.stuck_s >= _STUCK_S and not is_usual(_STUCK, view.stuck_s / 2):
        return "froze"
    return None


def _dead_columns(take: Measures, task: TaskTakes) -> Iterator[tuple[str, Flaw]]:
    """Every task needs the state and the action. Any other column may be unused in this task."""
    for key in dict.fromkeys(motion.column for motion in take.groups.values()):
        is_needed = key in MAIN_COLUMNS
        if key in take.zero:
            is_own = is_needed or task.share_over(_NOISE, _widest, key, take) >= _USUALLY
            if is_own or section_of(key):
                yield key, Flaw(f"{_column(key)} is all zero", is_needed, not is_own, key)
        elif is_needed and not _widest(take, key) and take.seconds >= 1 and key not in take.non_finite:
            yield key, Flaw(f"{_column(key)} never changed", spoils=True)


def _motion(take: Measures, name: str, task: TaskTakes) -> Iterator[Flaw]:
    def share(metric: Metric, limit: float) -> float:
        return task.share_over(limit, metric, name, take)

    own, limb = take.groups[name], _limb(name)
    is_position = own.kind is not Kind.SENSOR and (own.kind is not Kind.UNKNOWN or own.column in MAIN_COLUMNS)
    may_be_still = own.column not in take.non_finite and (is_position or not own.span)  # a take may be gentle or quiet
    is_target = own.followed >= FOLLOWED or (own.astray and share(_FOLLOWED, FOLLOWED) >= 0.5)
    if own.astray >= _ASTRAY and is_target:
        subject = "the robot" if limb == "state" else limb
        yield Flaw(
            f"{subject} did not follow its commands", is_shared=share(_GAP, min(own.astray / 2, _ASTRAY)) >= _OFTEN
        )
    elif may_be_still and share(_span, max(own.span / _STILL, _NOISE)) >= _USUALLY:
        yield Flaw(f"{limb} never {'moved' if is_position else 'changed'}")
    if own.jump and take.is_current:
        alike = share(_JUMP, own.jump / 2)
        if is_position or alike < _OFTEN:  # or that is its nature
            yield Flaw(f"{limb} jumped", is_shared=alike >= _USUALLY)


def _length(take: Measures, task: TaskTakes) -> Iterator[str]:
    if len(task) <= _LENGTH_PEERS:
        return
    seconds, (usual, spread) = take.seconds, task.usual_seconds
    if abs(seconds - usual) > max(1, 4 * spread):
        if seconds * _LENGTH_FACTOR < usual:
            yield "much shorter than usual"
        elif seconds > usual * _LENGTH_FACTOR:
            yield "much longer than usual"
