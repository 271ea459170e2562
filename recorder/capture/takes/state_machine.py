"""The take state machine. Every command goes through it. It does no I/O: it returns effects."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from recorder.capture.commands import ChooseTask, Command, NewTask, Offers, chooses_task
from recorder.capture.events import CANNOT_START, TaskChosen
from recorder.capture.takes.effects import Amend, Begin, Effect, End, SetVerdict
from recorder.capture.takes.schedule import TaskSchedule, tidy_task
from recorder.errors import InputError
from recorder.journal.records import Mark
from recorder.journal.reports import Notice
from recorder.meta.ledger.pending import reason_for_earlier_parts
from recorder.meta.profile.controls import Action
from recorder.sources.clocks import SECOND
from recorder.sources.outages import is_overruled_by_outage

_COUNTDOWN_NS = 3 * SECOND  # before the first timed take, and before one that was delayed
_LAST_RESET_NS = 5 * SECOND  # the longest reset after the last take, which is only for giving its verdict
_VERDICTS = {
    Action.START_OR_SAVE: SetVerdict(None),
    Action.SUCCESS: SetVerdict(None, success=True),
    Action.FAILURE: SetVerdict("failure", success=False),
    Action.DISCARD: SetVerdict("operator"),
    Action.REDO: SetVerdict("redo"),
}


def _say(message: str, spoken: str | None = None) -> list[Effect]:
    return [Notice(event="info", message=message, spoken=spoken, about="command")]


def _nanoseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * SECOND)


class TakeStateMachine:
    """An `obstacle` argument is the reason why no take may start now, or None."""

    def __init__(self, schedule: TaskSchedule, max_take_ns: int) -> None:
        self.state: Literal["idle", "recording", "asking", "finishing"] = "idle"
        self.tasks = list(schedule.tasks)
        self.next_task = self.take_task = self.tasks[0]
        self.outage_stream: str | None = None  # the stream that had an outage during the open take
        self.intervening = False
        self.kept = 0  # in this run
        self._schedule, self._max_take_ns = schedule, max_take_ns
        self._episode_ns, self._reset_ns = _nanoseconds(schedule.episode_time_s), _nanoseconds(schedule.reset_time_s)
        self._closed = 0  # takes that have got a verdict
        self._start_ns = self._end_ns = self._finish_due_ns = self._subtask = 0
        self._start_due_ns: int | None = None  # in timed mode
        self._held_up = False  # a timed take was due, and could not start
        self._verdict: SetVerdict | None = None  # of the last finished take
        self._undone: SetVerdict | None = None  # the verdict that a second undo restores
        self._had_outage = False  # in the last finished take
        # How many earlier parts the open take and the last finished one have, but for those that had an outage.
        self._open_parts = self._last_parts = 0
        self._last_parts_kept = True

    @property
    def is_complete(self) -> bool:
        """Whether the run has kept `num_episodes` takes. An undo or a late outage can change that again."""
        return self.state == "idle" and self.kept >= (self._schedule.num_episodes or self.kept + 1)

    @property
    def subtask(self) -> str | None:
        is_shown = self.state == "recording" and (self._schedule.subtasks or self._subtask)
        return self._subtask_name(self._subtask) if is_shown else None

    def elapsed_ns(self, now_ns: int) -> int:
        return {"recording": now_ns, "asking": self._end_ns}.get(self.state, self._start_ns) - self._start_ns

    def countdown_ns(self, now_ns: int) -> int | None:
        """The time until the open take ends, or until the next one starts."""
        if self.state == "recording" and self._episode_ns:
            return max(0, self._start_ns + self._episode_ns - now_ns)
        if self.state != "idle" or self._start_due_ns is None or self.is_complete:
            return None
        return max(0, self._start_due_ns - now_ns)

    def offers(self, obstacle: str | None) -> Offers:
        """An action's offer changes whenever the action would come to mean something else."""
        if self.state == "finishing":
            return {}
        now = f"{self.state} {self._closed}"
        offers = dict.fromkeys((Action.FINISH, Action.NEXT_TASK), now)
        if self._verdict:
            changes = {Action.UNDO: self._reversed()}
            if self.state == "idle" and self._reset_ns is not None:
                changes |= {action: verdict for action, verdict in _VERDICTS.items() if action != Action.START_OR_SAVE}
            judged = f"{now} {self._verdict.reason} {self._verdict.success}"
            offers |= {action: judged for action, verdict in changes.items() if self._can_amend(verdict)}
        if self.state == "recording":
            offers |= dict.fromkeys(_VERDICTS, now)
            offers |= {Action.SUBTASK: f"{now} {self._subtask}", Action.INTERVENTION: f"{now} {self.intervening}"}
        elif self.state == "asking":
            offers |= {action: now for action in _VERDICTS if action is not Action.REDO}
        elif not obstacle and not self.is_complete:
            offers[Action.START_OR_SAVE] = now
        return offers

    def ready(self, now_ns: int) -> None:
        if self._reset_ns is not None:
            self._start_due_ns = now_ns + _COUNTDOWN_NS

    def act(self, command: Command, now_ns: int, *, obstacle: str | None = None, can_ask: bool = False) -> list[Effect]:
        if self.state == "finishing":
            late = "The run is finishing. Change a verdict with `recorder discard` or `recorder restore`."
            return [Notice(event="warning", message=late, spoken="Too late")] if command is Action.UNDO else []
        if chooses_task(command):
            return self._choose_task(command)
        if command is Action.UNDO:
            return self._undo()
        if command is Action.FINISH:
            if self.state != "recording" or not can_ask:
                return self.interrupt(now_ns)
            self.state, self._end_ns = "asking", now_ns
            return [End(now_ns), *_say("A take is open. Save it, discard it, or finish to set it aside.", "Save it?")]
        if self.state == "idle" and command is Action.START_OR_SAVE:
            return self._begin(now_ns, obstacle)
        if self.state == "idle" and command in _VERDICTS and self._reset_ns is not None and self._verdict:
            return self._amend(_VERDICTS[command])  # a timed take gets its verdict during the reset
        if self.state == "idle" or (self.state == "asking" and command not in _VERDICTS):
            return _say("No take is being recorded.")
        if command in _VERDICTS:
            again = command is Action.REDO and self.state == "recording" and self._reset_ns is None
            return self.close(_VERDICTS[command], now_ns) + (self._begin(now_ns, obstacle) if again else [])
        return self._mark_subtask(now_ns) if command is Action.SUBTASK else self._mark_intervention(now_ns)

    def close(self, verdict: SetVerdict, now_ns: int) -> list[Effect]:
        """Ends the open take, if there is one."""
        if self.state not in ("recording", "asking"):
            return []
        self._had_outage = self.outage_stream is not None
        verdict, effects = self._end(verdict, now_ns)
        self._verdict = self._undone = None
        self._closed += 1
        self._last_parts, self._last_parts_kept, self._open_parts = self._open_parts, True, 0
        self._count(verdict)
        return effects

    def _end(self, verdict: SetVerdict, now_ns: int) -> tuple[SetVerdict, list[Effect]]:
        """Also returns the verdict that applies, since an outage may overrule the given one."""
        effects: list[Effect] = [End(now_ns)] if self.state == "recording" else []
        self.state = "idle" if self.state == "recording" else "finishing"
        self._start_due_ns = None if self._reset_ns is None else now_ns + self._reset_ns
        self._finish_due_ns = now_ns + min(self._reset_ns or 0, _LAST_RESET_NS)
        stream, self.outage_stream, self.intervening = self.outage_stream, None, False
        if is_overruled_by_outage(verdict.reason) and stream:
            message = f"Not saved: {stream} had an outage during this take, so it is set aside."
            verdict = replace(verdict, reason="outage")
            effects += [verdict, Notice(event="warning", message=message, stream=stream, about="verdict")]
        else:
            effects.append(verdict)
        return verdict, effects

    def interrupt(self, now_ns: int) -> list[Effect]:
        effects = self.close(SetVerdict("interrupted"), now_ns)
        self.state = "finishing"
        return effects

    def outage(self, stream: str) -> None:
        if self.state == "recording":
            self.outage_stream = self.outage_stream or stream

    def overruled(self, reason: str | None, was_kept: bool, was_last: bool) -> None:
        """The builder has discarded a take for `reason`. None means that the take was empty."""
        self.kept -= was_kept
        if was_last:
            self._verdict, self._undone, self._had_outage = SetVerdict(reason) if reason else None, None, bool(reason)

    def part_overruled(self, of_open_take: bool) -> None:
        """That take was an earlier part of the open take or of the last one, and no longer shares its verdict."""
        self._open_parts -= of_open_take
        self._last_parts -= not of_open_take

    def is_due(self, now_ns: int) -> bool:
        """Whether `tick` has anything to do."""
        if self.state == "recording":
            return now_ns >= self._start_ns + min(self._max_take_ns, self._episode_ns or self._max_take_ns)
        return now_ns >= self._finish_due_ns if self.is_complete else self.countdown_ns(now_ns) == 0

    def tick(self, now_ns: int, obstacle: str | None = None, all_stored: bool = True) -> list[Effect]:
        """A take ends exactly at its limit, however late this is called."""
        if not self.is_due(now_ns):
            return []
        if self.is_complete:
            self._held_up = True
            return self.interrupt(now_ns) if all_stored else []
        if self.state == "idle":
            return self._begin_timed(now_ns, obstacle)
        if self._episode_ns and self._episode_ns <= self._max_take_ns:
            return self.close(SetVerdict(None), self._start_ns + self._episode_ns)
        return self._split(self._start_ns + self._max_take_ns)

    def _begin_timed(self, now_ns: int, obstacle: str | None) -> list[Effect]:
        """Reports an obstacle once. When the obstacle is gone, the take starts after a countdown."""
        was_held_up, self._held_up = self._held_up, obstacle is not None
        if was_held_up and not obstacle:
            self._start_due_ns = now_ns + _COUNTDOWN_NS
        return [] if was_held_up else self._begin(now_ns, obstacle)

    def _split(self, at_ns: int) -> list[Effect]:
        """Stores a part of the take at its length limit, and goes on in another with the same task and labels."""
        task, subtask, intervening = self.take_task, self._subtask, self.intervening
        is_kept, wanted = self.outage_stream is None, self._schedule.num_episodes
        if wanted and self.kept + is_kept >= wanted:
            return self.close(SetVerdict(None), at_ns)
        _, effects = self._end(SetVerdict(None, goes_on=True), at_ns)
        self.kept += is_kept
        self._open_parts += is_kept
        effects += self._begin(at_ns, None, task)
        self._subtask, self.intervening = subtask, intervening
        effects += [Mark(kind="subtask", at_ns=at_ns, name=self._subtask_name(subtask))] if subtask else []
        effects += [Mark(kind="intervention", at_ns=at_ns)] if intervening else []
        message = f"The take reached its limit of {self._max_take_ns / SECOND:g} s, and goes on in a new episode."
        return [*effects, Notice(event="warning", message=message, spoken="Time limit. Still recording")]

    def _begin(self, at_ns: int, obstacle: str | None, task: str | None = None) -> list[Effect]:
        if obstacle := "this run has all its episodes." if self.is_complete else obstacle:
            return [Notice(event="warning", message=f"{CANNOT_START}: {obstacle}", spoken="Cannot start")]
        self._held_up = False
        self.state, self._start_ns, self._subtask, self.take_task = "recording", at_ns, 0, task or self.next_task
        return [Begin(at_ns, self.take_task)]

    def _undo(self) -> list[Effect]:
        if self._verdict is None:
            return _say("There is no take whose verdict could be undone.", "Nothing to undo")
        return self._amend(self._reversed())

    def _reversed(self) -> SetVerdict:
        assert self._verdict
        return self._undone or SetVerdict("operator" if self._verdict.reason is None else None)

    def _can_amend(self, verdict: SetVerdict) -> bool:
        return not (self._had_outage and is_overruled_by_outage(verdict.reason))

    def _amend(self, verdict: SetVerdict) -> list[Effect]:
        assert self._verdict
        if not self._can_amend(verdict):
            message = "The last take had an outage, so it stays set aside. `recorder restore` can bring it back."
            return [Notice(event="warning", message=message, spoken="Not saved. Outage", about="verdict")]
        reverses = (verdict.reason is None) != (self._verdict.reason is None)
        self._undone = self._verdict if reverses else None
        self._count(verdict)
        fate = "kept" if verdict.reason is None else "set aside"
        message, spoken = f"The last take is now {fate}.", f"Last take {fate}"
        return [Amend(verdict), Notice(event="info", message=message, spoken=spoken, about="verdict")]

    def _count(self, verdict: SetVerdict) -> None:
        self.kept += (verdict.reason is None) - (self._verdict is not None and self._verdict.reason is None)
        keeps_parts = reason_for_earlier_parts(verdict.reason, verdict.success) is None
        self.kept += (keeps_parts - self._last_parts_kept) * self._last_parts
        self._verdict, self._last_parts_kept = verdict, keeps_parts

    def _choose_task(self, command: Command) -> list[Effect]:
        if isinstance(command, NewTask):
            try:
                self.next_task = tidy_task(command.text)
            except InputError as error:
                return [Notice(event="warning", message=f"The prompt is ignored. {error}")]
            self.tasks += [] if self.next_task in self.tasks else [self.next_task]
        elif not isinstance(command, ChooseTask):
            self.next_task = self.tasks[(self.tasks.index(self.next_task) + 1) % len(self.tasks)]
        elif command.number <= len(self.tasks):
            self.next_task = self.tasks[command.number - 1]
        else:
            return _say(f"There is no task {command.number}. Choose from 1 to {len(self.tasks)}.", "No such task")
        return [TaskChosen(task=self.next_task, number=self.tasks.index(self.next_task) + 1)]

    def _mark_subtask(self, now_ns: int) -> list[Effect]:
        """The first mark also records the first subtask, which began with the take."""
        first = [] if self._subtask else [Mark(kind="subtask", at_ns=self._start_ns, name=self._subtask_name(0))]
        self._subtask += 1
        name = self._subtask_name(self._subtask)
        return [*first, Mark(kind="subtask", at_ns=now_ns, name=name), *_say(f"Subtask: {name}", name)]

    def _subtask_name(self, position: int) -> str:
        names = self._schedule.subtasks
        return names[position] if position < len(names) else f"subtask {position + 1}"

    def _mark_intervention(self, now_ns: int) -> list[Effect]:
        self.intervening = not self.intervening
        words = "Intervening" if self.intervening else "Intervention over"
        return [Mark(kind="intervention", at_ns=now_ns), *_say(f"{words}.", words)]
