"""The capture loop: it journals messages and follows the operator's commands, and never waits for the disk."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from recorder.capture.commands import Command, Keymap, Tap, accepted, command_named
from recorder.capture.events import Display, Event, Ready, Status, TaskStatus
from recorder.capture.inputs import Arrival, Inputs
from recorder.capture.journal_router import JournalRouter, long_lead_in_sources
from recorder.capture.signals import StopSignals
from recorder.capture.streams.monitor import StreamMonitor, WarningLimiter
from recorder.capture.streams.receiver import Receiver, StreamProblem
from recorder.capture.supervisor import TAKES_LEFT, Supervisor
from recorder.capture.takes.effect_runner import EffectRunner
from recorder.capture.takes.effects import Effect, SetVerdict
from recorder.capture.takes.schedule import TaskSchedule
from recorder.capture.takes.state_machine import TakeStateMachine
from recorder.errors import RecorderError
from recorder.journal.reports import Notice
from recorder.journal.writer import JournalWriter
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND, Clock
from recorder.writers.workspace.disk_budget import CLOSE_S, START_S, WARN_S, DiskBudget, guess_stored_rate
from recorder.writers.workspace.journal_names import take_of
from recorder.writers.workspace.workspace import Workspace

_TICK_NS = SECOND * 9 // 100  # journals are flushed this often, so a killed recorder loses about this much
_TICK_SLACK_NS = SECOND // 20  # a tick may wait this long for a message, which saves a wake-up
_STATUS_NS = SECOND // 2
_SLOW_START_NS = 3 * SECOND  # until then, old stamps may be of messages that waited in a queue


class CaptureLoop:
    """One run of `recorder record`, on a workspace that the caller has claimed."""

    def __init__(
        self,
        workspace: Workspace,
        profile: Profile,
        schedule: TaskSchedule,
        inputs: Inputs,
        clock: Clock,
        display: Display,
        recall: str | None = None,
    ) -> None:
        """`recall` is the last take of a run that was cut short. The operator is told what became of it."""
        self._profile, self._inputs, self._clock, self._display = profile, inputs, clock, display
        self._root, self._schedule = str(workspace.root), schedule
        self._now = self._clock.now()
        self._warnings = WarningLimiter(self._emit)
        self._receiver = Receiver(profile, self._note_problem)
        self.images = self._receiver.images
        self._monitor = StreamMonitor(profile, self._receiver, self._emit, self._now)
        self._builder = Supervisor(workspace, self._emit, profile.hook, schedule.shows_tasks, recall)
        self._writer = JournalWriter(workspace, self._builder.poke)
        self._router = JournalRouter(workspace.journals, self._writer, long_lead_in_sources(profile))
        self._takes = TakeStateMachine(schedule, round(profile.max_take_s * SECOND))
        self._effect_runner = EffectRunner(self._router, self._builder.tracker, self._receiver, self._emit)
        self._key_hints = Keymap(profile.controls.bindings).hints()
        self._bytes_seen = deque([(self._now, 0)], maxlen=50)  # (time, total) at the latest ticks
        self._of_unknown_hosts = {
            name for name, stream in profile.streams().items() if profile.sources[stream.source].transport == "ros2"
        }
        self._ready_ns = self._delayed_since = 0
        self._ready = self._closing = self._disk_failed = False
        self._next_tick = self._next_status = self._next_timing_check = self._stalled_until = 0

    def run(self, signals: StopSignals, early: Iterable[Command] = ()) -> int:
        """Returns the exit status. `early` holds the commands that came before this loop existed."""
        for command in early:
            self._act(command)
        try:
            while not self._builder.done:
                self._step(signals)
        except RecorderError:
            self._builder.dismiss()
            raise
        self._report_disk_failures()
        self._show_status()
        hours = (self._now - self._ready_ns) / SECOND / 3600 if self._ready else None
        status = self._builder.conclude(hours, self._monitor.problems)
        return TAKES_LEFT if self._disk_failed else status

    def _step(self, signals: StopSignals) -> None:
        hurry = self._router.has_post_roll or (self._closing and not self._writer.closed)
        until = (0, self._now + _TICK_NS // 10) if hurry else (self._next_tick, self._next_tick + _TICK_SLACK_NS)
        arrivals = self._inputs.wait(*until, self._builder.descriptor)
        has_reports = self._builder.descriptor in self._inputs.readable
        is_tick = self._clock.now() >= self._next_tick
        keyed = self._inputs.commands(from_all=is_tick)
        before, self._now = self._now, self._clock.now()  # after the keys, so that a stall cannot date a key too early
        if self._now - before > SECOND // 2:  # this process stalled, and the messages of that time are still queued
            self._stalled_until = self._now + SECOND // 4
        if self._takes.state == "recording":  # a timed end goes before later messages, or rows would run past it
            self._apply(self._takes.tick(self._now))
        self._receive(arrivals)
        if self._takes.is_due(self._now):
            self._apply(self._takes.tick(self._now, self._obstacle(), all_stored=not self._effect_runner.awaited))
        pressed, self._receiver.pressed = map(command_named, self._receiver.pressed), []
        for action in (*pressed, *keyed):
            self._act(action)
        if signals.came or (self._takes.state == "asking" and not self._can_ask()):
            self._apply(self._takes.interrupt(self._now))
        if has_reports:
            self._builder.poll()
        if has_reports or is_tick:
            self._effect_runner.apply_builder_verdicts(self._takes)
        if is_tick:
            self._tick()
        if self._takes.state == "finishing" or self._router.has_post_roll:
            self._wind_down()
        if self._now >= self._next_status:
            self._show_status()

    def _receive(self, arrivals: list[Arrival]) -> None:
        for arrival in arrivals:
            raw = self._receiver.receive(*arrival)
            if raw and not self._router.add(raw):
                message = "The disk is too far behind, so messages are being dropped. Their rows are marked stale."
                self._warnings.warn("dropped", message, self._now)
                for stream in raw.samples:
                    self._monitor.problems[stream]["dropped"] += 1

    def _tick(self) -> None:
        self._next_tick = self._now + _TICK_NS
        self._router.flush(self._now)
        self._report_disk_failures()
        if self._takes.state == "finishing":
            return
        self._check_streams()
        self._inputs.deferred = self._receiver.deferrable()
        self._router.window_ns = self._receiver.signals.lead_in_ns()
        self._check_own_clock()
        self._bytes_seen.append((self._now, self._router.bytes_seen))
        if self._ready:
            self._check_disk()
            self._check_timing()
        else:
            self._get_ready()

    def _get_ready(self) -> None:
        self._monitor.give_up_if_due(self._now)
        dating = self._receiver.dating
        if refusal := dating.bad_stamps() or dating.ambiguity():
            raise RecorderError(refusal)
        if self._monitor.obstacle() or not self._monitor.has_lead_in(self._now) or not dating.is_settled():
            return
        if question := dating.long_delay(self._of_unknown_hosts):
            self._delayed_since = self._delayed_since or self._now
            if self._now - self._delayed_since > _SLOW_START_NS:
                raise RecorderError(question)
            return
        if self._effect_runner.setup is None:
            self._effect_runner.setup = self._receiver.setup()
            self._builder.prepare(self._effect_runner.setup)
        if self._builder.prepared and all(keys.is_settled(self._now) for keys in self._inputs.keys):
            self._ready, self._ready_ns = True, self._now
            self._check_timing()
            self._takes.ready(self._now)
            self._emit(Ready(episodes=self._builder.tracker.episodes))

    def _wind_down(self) -> None:
        self._router.finish_post_roll(self._now, *self._monitor.progress(self._now))
        if self._takes.state == "finishing" and self._router.is_idle:
            if not self._closing:
                self._closing = True
                self._writer.close()
            if self._writer.closed:
                self._builder.finish()

    def _act(self, given: Command | Tap) -> None:
        obstacle = self._obstacle()
        if command := accepted(given, self._takes.offers(obstacle)):
            self._apply(self._takes.act(command, self._now, obstacle=obstacle, can_ask=self._can_ask()))

    def _obstacle(self) -> str | None:
        self._check_streams()
        return self._known_obstacle()

    def _known_obstacle(self) -> str | None:
        if obstacle := self._monitor.obstacle():
            return obstacle
        if not self._ready:
            return "the recorder is still getting ready."
        left = self._disk_budget()
        return f"{left.describe()} Free some space." if left.seconds < START_S else None

    def _apply(self, effects: Iterable[Effect]) -> None:
        self._effect_runner.carry_out(effects, self._now)

    def _check_streams(self) -> None:
        if self._now < self._stalled_until:
            return
        self._monitor.check(self._now)
        for stream in self._monitor.outages():
            self._takes.outage(stream)

    def _check_timing(self) -> None:
        if self._now < max(self._next_timing_check, self._stalled_until):
            return
        self._next_timing_check = self._now + _STATUS_NS
        for stream, slow in self._monitor.slow_streams().items():  # the builder measures each take's rates itself
            remedy = "Check its publisher. If that rate is right, give it as `rate_hz` in the profile."
            self._warnings.warn("slow", f"{stream} is slow: {slow}. {remedy}", self._now, stream, counted=False)
        for subject, stream, message in self._receiver.signals.warnings():  # the builder stores these as problems
            self._warnings.warn(subject, message, self._now, stream, counted=False)
        for doubt in self._receiver.dating.doubts():
            self._warnings.warn(doubt.kind, doubt.message, self._now, doubt.stream, counted=False)
            if doubt.problem:
                self._router.note(doubt.kind + doubt.stream, doubt.problem, self._now)

    def _check_own_clock(self) -> None:
        lead, dating = self._clock.system_lead(), self._receiver.dating
        step = lead - dating.system_lead_ns
        dating.set_system_lead(lead)
        if abs(step) > SECOND // 4:
            message = f"This computer's clock stepped by {step / SECOND:+.1f} s. Recorded times ignore the step."
            self._warnings.warn("own clock", message, self._now)

    def _check_disk(self) -> None:
        left = self._disk_budget()
        if left.seconds < CLOSE_S and self._takes.state == "recording":
            self._apply(self._takes.close(SetVerdict("disk_full"), self._now))
            message = f"{left.describe()} The take is set aside. Free some space."
            self._emit(Notice(event="error", message=message, spoken="The disk is full"))
        elif left.seconds < WARN_S:
            self._warnings.warn("disk_low", f"{left.describe()} Free some space.", self._now, counted=False)

    def _disk_budget(self) -> DiskBudget:
        profile, tracker = self._profile, self._builder.tracker
        (began, first), (ended, last) = self._bytes_seen[0], self._bytes_seen[-1]
        stored_sizes = (profile.cameras[name].stored_size(size) for name, size in self._receiver.sizes.items())
        return DiskBudget(
            free_bytes=self._writer.free_bytes - self._writer.backlog_bytes,
            stored_rate=tracker.stored_rate or guess_stored_rate(stored_sizes, profile.fps),
            journal_rate=(last - first) * SECOND / max(1, ended - began),
            backlog_s=tracker.backlog_s(self._takes.elapsed_ns(self._now) / SECOND),
        )

    def _report_disk_failures(self) -> None:
        while not self._writer.failures.empty():
            path, error = self._writer.failures.get()
            take = take_of(path)
            why = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
            message = f"Cannot write {path}: {why}. What it holds so far is recovered. Check the disk."
            self._disk_failed = True
            self._emit(Notice(event="error", message=message, take=take))
            if self._effect_runner.take and self._effect_runner.take.take == take and path.suffix == ".mcap":
                self._apply(self._takes.close(SetVerdict("recovered"), self._now))

    def _note_problem(self, problem: StreamProblem) -> None:
        self._monitor.problems[problem.stream][problem.kind] += problem.amount
        if problem.kind != "restarted":
            self._router.count(problem.stream, problem.kind, problem.amount)
        self._warnings.warn(problem.kind, problem.message, self._now, problem.stream)

    def _can_ask(self) -> bool:
        return any(keys.can_ask for keys in self._inputs.keys)

    def _emit(self, event: Event) -> None:
        self._display.event(event)
        self._next_status = 0

    def _show_status(self) -> None:
        self._next_status = self._now + _STATUS_NS
        schedule, takes, tracker, disk = self._schedule, self._takes, self._builder.tracker, self._disk_budget()
        countdown = takes.countdown_ns(self._now)
        task = takes.take_task if takes.state in ("recording", "asking") else takes.next_task
        obstacle = self._known_obstacle() if takes.state == "idle" else None
        status = Status(
            state="waiting" if takes.state == "idle" and not self._ready else takes.state,
            root=self._root,
            task=task,
            elapsed_s=takes.elapsed_ns(self._now) / SECOND,
            had_outage=takes.outage_stream is not None,
            episodes=tracker.episodes,
            streams=self._monitor.statuses(self._now, tracker.stale_rows),
            backlog_s=disk.backlog_s,
            disk_minutes=disk.seconds / 60 if self._ready else None,
            takes=tracker.latest(),
            tasks=tuple(
                TaskStatus(text, tracker.by_task[text], schedule.tasks.get(text), text == takes.next_task)
                for text in (takes.tasks if schedule.shows_tasks else ())
            ),
            countdown_s=None if countdown is None else countdown / SECOND,
            wanted=(takes.kept, schedule.num_episodes) if schedule.num_episodes else None,
            subtask=takes.subtask,
            intervening=takes.intervening or (takes.state == "recording" and self._receiver.is_intervening),
            next_task=None if task == takes.next_task else takes.next_task,
            obstacle=obstacle,
            last_take=tracker.last(self._effect_runner.last_finished),
            offers=takes.offers(obstacle),
            keys=self._key_hints,
        )
        self._display.status(status)
