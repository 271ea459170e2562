"""The life of a take. Every control goes through this one state machine, which takes values and returns values."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from recorder.session.events import Notice


class Action(Enum):
    """The values are their names in a profile."""

    START_OR_SAVE = "start_or_save"
    DISCARD = "discard"
    REDO = "redo"
    FINISH = "finish"


@dataclass(frozen=True)
class Begin:
    at_ns: int


@dataclass(frozen=True)
class End:
    at_ns: int


@dataclass(frozen=True)
class Judge:
    reason: str | None  # None keeps the take


Effect = Begin | End | Judge | Notice


class Takes:
    def __init__(self, max_take_ns: int) -> None:
        self.state: Literal["idle", "recording", "asking", "finishing"] = "idle"
        self.spoiled_by: str | None = None  # the stream that had an outage during the open take
        self._max_take_ns = max_take_ns
        self._start_ns = self._end_ns = 0

    def elapsed_ns(self, now_ns: int) -> int:
        return {"recording": now_ns, "asking": self._end_ns}.get(self.state, self._start_ns) - self._start_ns

    def act(self, action: Action, now_ns: int, *, obstacle: str | None = None, can_ask: bool = False) -> list[Effect]:
        """`obstacle` says why no take may start now, if there is a reason."""
        if self.state == "finishing":
            return []
        if action is Action.FINISH:
            if self.state != "recording" or not can_ask:
                return self.interrupt(now_ns)
            self.state, self._end_ns = "asking", now_ns
            return [
                End(now_ns),
                Notice(event="info", message="A take is open: c saves it, x discards it, q sets it aside."),
            ]
        if self.state == "idle":
            if action is Action.START_OR_SAVE:
                return self._begin(now_ns, obstacle)
            return [Notice(event="info", message="No take is open. Press c to start one.")]
        reason = {Action.DISCARD: "operator", Action.REDO: "redo"}.get(action)
        again = action is Action.REDO and self.state == "recording"
        return self.close(reason, now_ns) + (self._begin(now_ns, obstacle) if again else [])

    def close(self, reason: str | None, now_ns: int) -> list[Effect]:
        """Ends the open take, if there is one."""
        if self.state not in ("recording", "asking"):
            return []
        effects: list[Effect] = [End(now_ns)] if self.state == "recording" else []
        self.state = "idle" if self.state == "recording" else "finishing"
        stream, self.spoiled_by = self.spoiled_by, None
        if reason is None and stream:
            message = f"Not saved: {stream} had an outage during this take, so it is set aside."
            return [*effects, Judge("outage"), Notice(event="warning", message=message, stream=stream)]
        return [*effects, Judge(reason)]

    def interrupt(self, now_ns: int) -> list[Effect]:
        effects = self.close("interrupted", now_ns)
        self.state = "finishing"
        return effects

    def outage(self, stream: str) -> None:
        if self.state == "recording":
            self.spoiled_by = self.spoiled_by or stream

    def tick(self, now_ns: int) -> list[Effect]:
        """Splits a take that has reached its limit. The two meet exactly, however late this is called."""
        limit = self._start_ns + self._max_take_ns
        if self.state != "recording" or now_ns < limit:
            return []
        message = f"The take reached {self._max_take_ns / 1e9:g} s, its limit. It has ended, and a new one has begun."
        return [*self.close(None, limit), *self._begin(limit, None), Notice(event="warning", message=message)]

    def _begin(self, at_ns: int, obstacle: str | None) -> list[Effect]:
        if obstacle:
            return [Notice(event="warning", message=f"Cannot start a take: {obstacle}")]
        self.state, self._start_ns = "recording", at_ns
        return [Begin(at_ns)]
