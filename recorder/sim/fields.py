"""Values for a message's fields: the arm's joints where they fit, and sine waves elsewhere."""

from collections.abc import Callable, Iterator
from itertools import product
from math import cos, prod, sin
from typing import Any, NamedTuple
from zlib import crc32

from recorder.errors import InputError
from recorder.meta.profile.rig import MAX_PART_SIZE, Part, Vector
from recorder.sim.world.arm import ArmJoints
from recorder.sim.world.motion import TARGET_LEAD_S, WorldState
from recorder.sources.fields import several

GRIP = ArmJoints._fields.index("grip")


class Tick(NamedTuple):
    world: WorldState
    stamp: float
    number: int


Signal = Callable[[Tick], object]


def part_signals(feature: str, vector: Vector, name: str, part: Part) -> Iterator[Signal]:
    """One signal per element. A feature's parts take the arm's joints in order, but a gripper part takes `grip`."""
    if _is_quaternion(part.field, part.width) and vector.dtype.startswith("float"):
        yield from field_signals(part.field, part.width)
        return
    leads = feature.startswith("action")
    others = list(vector.parts.items())[: list(vector.parts).index(name)]
    offset = sum(other.width for other_name, other in others if not _is_gripper(other_name, other))
    for element in range(part.width):
        joint = GRIP + element if _is_gripper(name, part) else offset + element
        is_joint = joint <= GRIP and len(vector.shape) == 1
        signal = _joint(joint, leads) if is_joint else _wave(f"{name}.{element}", leads)
        yield _typed(_unscaled(signal, part, element), vector.dtype)


def field_signals(path: str, size: int) -> list[Signal]:
    """Signals for a field with only a name and a size. A quaternion (w first) turns slowly about z."""
    if not _is_quaternion(path, size):
        return [_wave(f"{path}.{element}", leads=False) for element in range(size)]
    half_yaw = _wave(path, leads=False)
    return [lambda tick: cos(half_yaw(tick)), constant(0.0), constant(0.0), lambda tick: sin(half_yaw(tick))]


def constant(value: object) -> Signal:
    return lambda _: value


def _is_quaternion(path: str, size: int) -> bool:
    return size == 4 and "quat" in path.lower()


def _is_gripper(name: str, part: Part) -> bool:
    return "grip" in f"{name} {part.field}".lower()


def _joint(index: int, leads: bool) -> Callable[[Tick], float]:
    return lambda tick: (tick.world.targets if leads else tick.world.joints)[index]


def _wave(name: str, leads: bool) -> Callable[[Tick], float]:
    seed = crc32(name.encode())
    rate, lead = 0.6 + seed % 100 / 60, TARGET_LEAD_S if leads else 0.0
    return lambda tick: 0.8 * sin(rate * (tick.stamp + lead) + seed)


def _unscaled(signal: Callable[[Tick], float], part: Part, element: int) -> Callable[[Tick], float]:
    """In the sender's units, so that the stored values are the signal's."""
    scale, offset = (given[element] if isinstance(given, list) else given for given in (part.scale, part.offset))
    return (lambda tick: (signal(tick) - offset) / scale) if part.is_scaled and scale else signal


def _typed(signal: Callable[[Tick], float], dtype: str) -> Signal:
    if dtype == "bool":
        return lambda tick: signal(tick) > 0.6  # for the gripper: open wider than the cube
    if dtype == "uint8":
        return lambda tick: round(100 * signal(tick)) % 256
    if dtype.startswith("int"):
        return lambda tick: round(100 * signal(tick))
    return signal


class FieldValues:
    """A tree of signals, addressed by dotted paths. If a path is added twice, the first signal stays."""

    def __init__(self) -> None:
        self._tree: dict[str, Any] = {}

    def add(self, path: str, signal: Signal) -> None:
        *parents, leaf = path.split(".")
        node = self._tree
        for step in parents:
            node = node.setdefault(step, {})
            if not isinstance(node, dict):
                raise InputError(f"The field {path!r} lies inside {step!r}, which is a single value. Rename one.")
        if isinstance(node.setdefault(leaf, signal), dict):
            self.add(f"{path}.0", signal)

    def add_key(self, key: str, signal: Signal) -> None:
        """Adds a top-level key. Dots in the key do not nest."""
        self._tree.setdefault(key, signal)

    def add_vector(self, path: str, signals: list[Signal]) -> None:
        """A path such as `motors.0:29.q` selects several fields. The signals are divided among them."""
        steps = path.split(".")
        picked = prod(len(several(step, 0) or step.split(",")) for step in steps)
        open_end = max(1, len(signals) // picked)
        choices = [_indices(step, open_end) for step in steps]
        if len(signals) % (count := prod(map(len, choices))):
            raise InputError(f"The field {path!r} picks {count} places, so its size cannot be {len(signals)}.")
        each = len(signals) // count
        for n, place in enumerate(map(".".join, product(*choices))):
            for index in range(each):
                self.add(place if each == 1 else f"{place}.{index}", signals[n * each + index])

    def at(self, tick: Tick) -> dict[str, Any]:
        return {key: _filled(node, tick) for key, node in self._tree.items()}


def _indices(step: str, open_end: int) -> list[str]:
    """The indices that one path step selects. An open slice such as `2:` selects `open_end` indices."""
    start, keys = step.partition(":")[0], [key.strip() for key in step.split(",")]
    return [str(n) for n in several(step, (int(start) if start.isdecimal() else 0) + open_end) or ()] or keys


def _filled(node: Any, tick: Tick) -> Any:
    if not isinstance(node, dict):
        return node(tick)
    values = {key: _filled(child, tick) for key, child in node.items()}
    if not all(key.isdecimal() and int(key) < MAX_PART_SIZE for key in values):
        return values
    by_index = {int(key): value for key, value in values.items()}
    return [by_index.get(index, 0.0) for index in range(max(by_index) + 1)]
