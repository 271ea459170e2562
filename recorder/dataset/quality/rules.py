"""Says what is wrong with a take, in sentences short enough to speak. `measure` supplies the input.

Some faults are faults in any task (NaN, a black camera). Others depend on the task (which hand moves, how long a take
lasts). Those are judged against the task's other takes, and give no warning if there are no others.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from statistics import median
from typing import TypeVar

from recorder.dataset.quality.groups import words
from recorder.meta.format.modality import DEFAULT_COLUMN
from recorder.meta.ledger.measures import CameraMeasures, Measures

PEERS = 20  # a take is compared with at most this many others

_STILL = 0.1  # of the range that the other takes cover
_USUALLY = 2 / 3  # of the other takes
_NOISE, _NOISE_SHARE = 0.01, 0.02  # a group is unused if it moves less than this, or this share of its column
_JUMP, _JUMP_SHARE = 0.05, 0.15
_STUCK_S = 2
_LENGTH_PEERS, _LENGTH_FACTOR = 3, 2.5

Key = TypeVar("Key", bound=Hashable)


def judge(take: Measures, peers: Sequence[Measures]) -> list[str]:
    """`peers` are other kept takes of the same task. There may be none."""
    found = [f"{_column(key)} has NaN" for key in take.non_finite]
    for key, view in take.cameras.items():
        if fault := _camera(view, [peer.cameras[key] for peer in peers if key in peer.cameras]):
            place = [word for word in words(key) if word not in ("observation", "images", "image", "cam", "camera")]
            found.append(" ".join([*place, "camera", fault]))
    dead = dict(_dead_columns(take, peers))
    found += [f"{_column(key)} {how}" for key, how in dead.items()]
    for name, motion in take.groups.items():
        others = [peer for peer in peers if name in peer.groups]
        limb = " ".join(words(name.partition(".")[2]))
        if motion.column not in (*dead, *take.non_finite) and _stood_still(name, take, others):
            found.append(f"{limb} never moved")
        if _jumped(name, take, others):
            found.append(f"{limb} jumped")
    return list(dict.fromkeys([*found, *_length(take.seconds, [peer.seconds for peer in peers])]))


def judge_all(takes: Mapping[Key, Measures]) -> dict[Key, list[str]]:
    """Judges each take against a sample of the other takes of its task, in linear time."""
    by_task: dict[str, list[Key]] = defaultdict(list)
    for key, take in takes.items():
        by_task[take.task].append(key)
    samples = {task: keys[:: -(-len(keys) // PEERS)] for task, keys in by_task.items()}
    return {
        key: judge(take, [takes[other] for other in samples[take.task] if other != key]) for key, take in takes.items()
    }


def _column(key: str) -> str:
    return " ".join(words(key.removeprefix("observation.")))


def _usually(signs: Sequence[bool]) -> bool:
    return bool(signs) and sum(signs) >= _USUALLY * len(signs)


def _widest(take: Measures, column: str) -> float:
    return max((motion.span for motion in take.groups.values() if motion.column == column), default=0)


def _camera(view: CameraMeasures, others: Sequence[CameraMeasures]) -> str | None:
    if view.black >= 0.5:
        return "is black"
    if view.blown >= 0.5:
        return "is blown out"
    if view.frozen:
        return "is frozen"
    # A wrist camera may go dark in a drawer in every take.
    if view.black >= 0.15 and not _usually([other.black > 0 for other in others]):
        return "went black"
    if view.blown >= 0.15 and not _usually([other.blown > 0 for other in others]):
        return "was blown out"
    if view.stuck_s >= _STUCK_S and not _usually([other.stuck_s >= view.stuck_s / 2 for other in others]):
        return "froze"
    return None


def _dead_columns(take: Measures, peers: Sequence[Measures]) -> Iterator[tuple[str, str]]:
    """Every task needs the state and the action. Any other column may be unused in this task."""
    for key in dict.fromkeys(motion.column for motion in take.groups.values()):
        is_needed = key in DEFAULT_COLUMN.values()
        if key in take.zero and (is_needed or _usually([_widest(peer, key) > _NOISE for peer in peers])):
            yield key, "is all zero"
        elif is_needed and not _widest(take, key) and take.seconds >= 1 and key not in take.non_finite:
            yield key, "never changed"


def _stood_still(name: str, take: Measures, peers: Sequence[Measures]) -> bool:
    own = take.groups[name]
    least = max(own.span / _STILL, _NOISE)
    spans = [(peer.groups[name].span, peer) for peer in peers]
    return _usually([span > least and span > _NOISE_SHARE * _widest(peer, own.column) for span, peer in spans])


def _jumped(name: str, take: Measures, peers: Sequence[Measures]) -> bool:
    own = take.groups[name]
    if own.jump < _JUMP or own.jump < _JUMP_SHARE * _widest(take, own.column):
        return False
    return not _usually([peer.groups[name].jump > own.jump / 2 for peer in peers])


def _length(seconds: float, others: Sequence[float]) -> Iterator[str]:
    if len(others) < _LENGTH_PEERS:
        return
    usual = median(others)
    if abs(seconds - usual) > max(1, 4 * median(abs(other - usual) for other in others)):
        if seconds * _LENGTH_FACTOR < usual:
            yield "much shorter than usual"
        elif seconds > usual * _LENGTH_FACTOR:
            yield "much longer than usual"
