"""Tracks which cycle the arm is in at a given time."""

from collections import deque
from threading import Lock

from recorder.sim.world.motion import PickAndPlace, WorldState

REST_S = 1.0
REMEMBERED_CYCLES = 1000


class Timeline:
    """A sequence of cycles, each with its own seed. Thread-safe."""

    def __init__(self, seed: int, start: float, *, looping: bool) -> None:
        self._seed = seed
        self._looping = looping
        self._lock = Lock()
        self._count = 0
        self._cycles: deque[tuple[float, PickAndPlace]] = deque(maxlen=REMEMBERED_CYCLES)
        self._opening = self._next_cycle()
        self._start = start
        self._due = start + REST_S

    def perform(self, now: float, *, fumble: bool = False) -> float:
        with self._lock:
            return self._begin(now, fumble)

    def at(self, time: float) -> WorldState:
        with self._lock:
            while self._looping and time >= self._due:
                self._begin(self._due, fumble=False)
            for start, cycle in reversed(self._cycles):
                if start <= time:
                    return cycle.at(time - start)
        return self._opening.at(-abs(time - self._start))  # the arm rests until the first cycle begins

    def _next_cycle(self, fumble: bool = False) -> PickAndPlace:
        return PickAndPlace(f"{self._seed}/{self._count}", fumble=fumble)

    def _begin(self, start: float, fumble: bool) -> float:
        cycle = self._next_cycle(fumble)
        self._cycles.append((start, cycle))
        self._count += 1
        self._due = start + cycle.seconds + REST_S
        return cycle.seconds
