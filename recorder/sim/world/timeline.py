"""Tracks which cycle the arm is in at a given time."""

from collections import deque
from threading import RLock

from recorder.sim.world.motion import PickAndPlace, WorldState

REST_S = 1.0
REMEMBERED_CYCLES = 1000


class Timeline:
    """A sequence of cycles, each with its own seed. Thread-safe."""

    def __init__(self, seed: int, start: float, *, looping: bool) -> None:
        self._seed = seed
        self._looping = looping
        self._lock = RLock()
        self._count = 0
        self._cycles: deque[tuple[float, PickAndPlace]] = deque(maxlen=REMEMBERED_CYCLES)
        self._opening = PickAndPlace(f"{seed}/0")
        self._start = start
        self._due = start + REST_S

    def perform(self, start: float, *, fumble: bool = False) -> float:
        """Begins a cycle at `start`, and returns its length in seconds."""
        with self._lock:
            cycle = PickAndPlace(f"{self._seed}/{self._count}", fumble=fumble)
            self._cycles.append((start, cycle))
            self._count += 1
            self._due = start + cycle.seconds + REST_S
            return cycle.seconds

    def at(self, time: float) -> WorldState:
        with self._lock:
            while self._looping and time >= self._due:
                self.perform(self._due)
            for start, cycle in reversed(self._cycles):
                if start <= time:
                    return cycle.at(time - start)
        return self._opening.at(-abs(time - self._start))  # the arm rests until the first cycle begins
