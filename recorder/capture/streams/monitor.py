"""Tells the operator when a stream is missing, has an outage or is back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from recorder.capture.events import State, StreamStatus
from recorder.capture.journal_router import LEAD_IN_NS
from recorder.capture.streams.receiver import Receiver
from recorder.errors import RecorderError
from recorder.journal.reports import Level, Notice
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND
from recorder.sources.rates import slowness

_SPOKEN = {"disk_low": "The disk is nearly full", "dropped": "The disk is too slow"}
_REPEAT_AFTER_NS = 10 * SECOND
_FIRST_WAIT_NOTICE_NS = 2 * SECOND


class WarningLimiter:
    """Limits repeats. Each kind of warning is given at once, then after 10 s, 20 s and so on, up to 160 s."""

    def __init__(self, emit: Callable[[Notice], None]) -> None:
        self._emit = emit
        self._quiet: dict[tuple[str | None, str], tuple[int, int]] = {}  # until when, and for how long
        self._withheld: Counter[tuple[str | None, str]] = Counter()

    def warn(self, kind: str, message: str, now_ns: int, stream: str | None = None, counted: bool = True) -> None:
        key = (stream, kind)
        until, pause = self._quiet.get(key, (0, 0))
        if now_ns < until:
            self._withheld[key] += counted
            return
        pause = min(2 * pause, 16 * _REPEAT_AFTER_NS) if now_ns < until + _REPEAT_AFTER_NS else _REPEAT_AFTER_NS
        self._quiet[key] = (now_ns + pause, pause)
        more = self._withheld.pop(key, 0)
        message += f" ({more} more like it)" if more else ""
        self._emit(Notice(event="warning", message=message, stream=stream, spoken=_SPOKEN.get(kind)))


class StreamMonitor:
    def __init__(self, profile: Profile, receiver: Receiver, emit: Callable[[Notice], None], now_ns: int) -> None:
        self._profile, self._receiver, self._emit = profile, receiver, emit
        self.problems: dict[str, Counter[str]] = defaultdict(Counter)  # in this run, by stream and kind
        self._began_ns = now_ns
        self._states: dict[str, State] = dict.fromkeys(receiver.health, "waiting")
        self._told: dict[str, bool] = {}  # streams reported as missing; True if the report gave a reason

    def check(self, now_ns: int) -> None:
        for name, health in self._receiver.health.items():
            was, state = self._states[name], health.state(now_ns)
            self._states[name] = state
            is_expected = health.stream.required or not health.stream.latched
            if state == "waiting" and is_expected and now_ns - self._began_ns > _FIRST_WAIT_NOTICE_NS:
                if self._told.get(name) not in (True, bool(health.problem)):
                    self._told[name] = bool(health.problem)
                    self._emit(Notice(event="info", message=self._describe(name), stream=name))
            elif state != was and state != "ok":
                level: Level = "error" if health.stream.required else "warning"
                self.problems[name]["outages"] += 1
                self._emit(Notice(event=level, message=self._describe(name), stream=name, spoken=f"{name} is {state}"))
            elif state != was and was != "waiting":
                self._emit(Notice(event="info", message=f"{name} is back.", stream=name, spoken=f"{name} is back"))

    def give_up_if_due(self, now_ns: int) -> None:
        for name in self.outages():
            limit_s = self._profile.sources[self._receiver.health[name].stream.source].give_up_after_s
            if limit_s and self._states[name] == "waiting" and now_ns - self._began_ns > limit_s * SECOND:
                raise RecorderError(f"Gave up after {limit_s:g} s. {self._describe(name)}")

    def outages(self) -> list[str]:
        health = self._receiver.health
        return [name for name, state in self._states.items() if state != "ok" and health[name].stream.required]

    def obstacle(self) -> str | None:
        """Why no take may start now, or None. Even an optional camera's size must be known."""
        unknown = [camera for camera in self._profile.cameras if camera not in self._receiver.sizes]
        return next(map(self._describe, self.outages() + unknown), None) or self._receiver.dating.ambiguity()

    def has_lead_in(self, now_ns: int) -> bool:
        firsts = {name: h.first_heard_ns for name, h in self._receiver.health.items() if h.stream.required}
        return all(
            first is not None and now_ns - first >= max(LEAD_IN_NS, self._receiver.signals.lead_in_ns(name))
            for name, first in firsts.items()
        )

    def progress(self, now_ns: int) -> tuple[int, int]:
        """The capture time that every live stream has reached, and how old the latest of them is on arrival."""
        live = (health for name, health in self._receiver.health.items() if self._states[name] == "ok")
        reached = [(h.time_ns - h.stream.latency_ns, h.heard_ns) for h in live if not h.stream.latched]
        return min(reached, default=(now_ns,))[0], max((heard - time for time, heard in reached), default=0)

    def slow_streams(self) -> dict[str, str]:
        """Each live stream that is too slow, and how slow. One hiccup does not count."""
        slow = {}
        for name, health in self._receiver.health.items():
            usual_ns, fps = health.usual_period_ns(), self._profile.fps
            texts = [slowness(health.stream, period_ns, usual_ns, fps) for period_ns in health.recent_periods_ns()]
            if self._states[name] == "ok" and all(texts) and (latest := texts[-1]):
                slow[name] = latest
        return slow

    def statuses(self, now_ns: int, stale_rows: Callable[[str], int]) -> tuple[StreamStatus, ...]:
        slow = self.slow_streams()
        return tuple(
            StreamStatus(
                name=name,
                endpoint=self._profile.sources[health.stream.source].endpoint,
                state=self._states[name],
                required=health.stream.required,
                rate_hz=SECOND / period if (period := health.period_ns()) else None,
                age_s=None if health.first_heard_ns is None else (now_ns - health.heard_ns) / SECOND,
                stale=stale_rows(name),
                problem=health.problem or slow.get(name),
            )
            for name, health in self._receiver.health.items()
        )

    def _describe(self, name: str) -> str:
        health, state = self._receiver.health[name], self._states[name]
        where = self._profile.sources[health.stream.source].endpoint
        if state == "frozen" and health.has_stuck_stamps:
            return f"{name} is frozen: its stamps have stopped advancing. Check its publisher at {where}."
        if state == "frozen":
            return f"{name} is frozen: its image has stopped changing. Check the camera at {where}."
        what = f"Waiting for {name} at {where}" if state == "waiting" else f"{name} has gone silent at {where}"
        if health.problem:
            return f"{what}: messages come, but {health.problem}{'' if health.problem.endswith('?') else '.'}"
        if not health.stream.required and health.stream.is_camera and name not in self._receiver.sizes:
            return f"{what}. Give it a `size` in the profile to start without it."
        is_device = self._profile.sources[health.stream.source].protocol == "device"
        return f"{what}. Check that {'it is plugged in' if is_device else 'its publisher is running'}."
