"""What goes in a message's fields: the arm's joints where they fit a part, and smooth signals elsewhere."""

from collections.abc import Callable, Iterator
from math import sin
from typing import Any, NamedTuple
from zlib import crc32

from recorder.errors import InputError
from recorder.meta.rig import MAX_PART_SIZE, Part, Vector
from recorder.streams.sim.arm import Joints
from recorder.streams.sim.motion import TARGET_LEAD_S, Moment

GRIP = Joints._fields.index("grip")


class Tick(NamedTuple):
    moment: Moment
    stamp: float
    number: int


Signal = Callable[[Tick], object]


def part_signals(feature: str, vector: Vector, name: str, part: Part) -> Iterator[Signal]:
    """One for each element. A feature's parts use up the joints in order, except that a gripper gets the grip."""
    leads = feature.startswith("action")
    others = list(vector.parts.items())[: list(vector.parts).index(name)]
    offset = sum(other.width for other_name, other in others if not _is_gripper(other_name, other))
    for element in range(part.width):
        joint = GRIP + element if _is_gripper(name, part) else offset + element
        yield _typed(_joint(joint, leads) if joint <= GRIP else _wave(f"{name}.{element}", leads), vector.dtype)


def _is_gripper(name: str, part: Part) -> bool:
    return "grip" in f"{name} {part.field}".lower()


def _joint(index: int, leads: bool) -> Callable[[Tick], float]:
    return lambda tick: (tick.moment.targets if leads else tick.moment.joints)[index]


def _wave(name: str, leads: bool) -> Callable[[Tick], float]:
    seed = crc32(name.encode())
    rate, lead = 0.6 + seed % 100 / 60, TARGET_LEAD_S if leads else 0.0
    return lambda tick: 0.8 * sin(rate * (tick.stamp + lead) + seed)


def _typed(signal: Callable[[Tick], float], dtype: str) -> Signal:
    if dtype == "bool":
        return lambda tick: signal(tick) > 0.6  # for the grip: open wider than the cube
    if dtype.startswith("int"):
        return lambda tick: round(100 * signal(tick))
    return signal


class Fields:
    """Signals at dotted paths. Where two claim one path, the first keeps it."""

    def __init__(self) -> None:
        self._tree: dict[str, Any] = {}

    def add(self, path: str, signal: Signal) -> None:
        *parents, leaf = path.split(".")
        node = self._tree
        for step in parents:
            node = node.setdefault(step, {})
            if not isinstance(node, dict):
                raise InputError(f"The field {path!r} lies inside {step!r}, which is a single value. Correct either.")
        if isinstance(node.setdefault(leaf, signal), dict):
            self.add(f"{path}.0", signal)

    def add_vector(self, path: str, signals: list[Signal]) -> None:
        for index, signal in enumerate(signals):
            self.add(path if len(signals) == 1 else f"{path}.{index}", signal)

    def at(self, tick: Tick) -> dict[str, Any]:
        return {key: _filled(node, tick) for key, node in self._tree.items()}


def _filled(node: Any, tick: Tick) -> Any:
    if not isinstance(node, dict):
        return node(tick)
    values = {key: _filled(child, tick) for key, child in node.items()}
    if not all(key.isdecimal() and int(key) < MAX_PART_SIZE for key in values):
        return values
    by_index = {int(key): value for key, value in values.items()}
    return [by_index.get(index, 0.0) for index in range(max(by_index) + 1)]
