"""The capture loop: receives, stamps and journals, and does what the operator asks. It never waits for the disk."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence

from recorder.meta.ledger import new_id
from recorder.meta.profile import Profile
from recorder.session.events import Display, Event, Notice, Ready, Started, Status, Stopped
from recorder.session.inputs import Inputs, Keys
from recorder.session.intake import Intake, Trouble
from recorder.session.journal import Header, take_of
from recorder.session.journal_writer import JournalWriter
from recorder.session.setup import Setup
from recorder.session.signals import StopSignals
from recorder.session.supervisor import Supervisor
from recorder.session.takes import Action, Begin, Effect, End, Judge, Takes
from recorder.session.tape import Tape
from recorder.session.watch import StreamWatch, Warnings
from recorder.streams.clocks import SECOND, SteadyClock
from recorder.streams.sockets import Context
from recorder.writers import room
from recorder.writers.workspace import Workspace

_TICK_NS = SECOND // 10  # also the most that a killed recorder has not yet handed to the disk
_STATUS_NS = SECOND // 2


class Session:
    """One run of `recorder record`, on a workspace that the caller has claimed."""

    def __init__(
        self,
        workspace: Workspace,
        profile: Profile,
        task: str,
        context: Context,
        keys: Sequence[Keys],
        display: Display,
    ) -> None:
        self._workspace, self._profile, self._task, self._keys, self._display = workspace, profile, task, keys, display
        self._clock = SteadyClock()
        self._now = self._clock.now()
        self._warnings = Warnings(self._emit)
        self._intake = Intake(profile, self._note_trouble)
        self._inputs = Inputs(context, profile, self._intake.streams_of, keys)
        self._watch = StreamWatch(profile, self._intake, self._emit, self._now)
        self._builder = Supervisor(workspace, self._emit, profile.hook.name if profile.hook else None)
        self._writer = JournalWriter(workspace.journals, self._builder.poke)
        latency_ns = round(max(source.latency_s for source in profile.sources.values()) * SECOND)
        self._tape = Tape(workspace.journals, self._writer, latency_ns)
        self._takes = Takes(round(profile.max_take_s * SECOND))
        self._setup: Setup | None = None
        self._take: Header | None = None
        self._take_s = 0.0
        self._ready = self._closing = self._disk_failed = False
        self._next_tick = self._next_status = self._stalled_until = 0
        self._bytes_seen: deque[tuple[int, int]] = deque([(self._now, 0)], maxlen=50)

    def run(self, signals: StopSignals) -> int:
        """Returns the exit status."""
        while not self._builder.done:
            self._step(signals)
        self._report_disk_failures()
        self._show_status()
        return self._builder.conclude() or int(self._disk_failed)

    def _step(self, signals: StopSignals) -> None:
        hurry = self._tape.is_running_on or (self._closing and not self._writer.closed)
        timeout_ns = min(self._next_tick - self._clock.now(), _TICK_NS // 10 if hurry else _TICK_NS)
        builder_spoke = self._inputs.wait(timeout_ns / SECOND, self._builder.descriptor)
        before, self._now = self._now, self._clock.now()
        if self._now - before > SECOND // 2:  # we were not running, and what came meanwhile is still on its way
            self._stalled_until = self._now + SECOND // 4
        is_tick = self._now >= self._next_tick - SECOND // 1000
        self._apply(self._takes.tick(self._now))
        for action in self._inputs.actions(self._now, from_all=is_tick):
            self._act(action)
        if signals.came or (self._takes.state == "asking" and not self._can_ask()):
            self._apply(self._takes.interrupt(self._now))
        self._receive()
        if builder_spoke:
            self._builder.poll()
        if is_tick:
            self._tick()
        if self._takes.state == "finishing" or self._tape.is_running_on:
            self._wind_down()
        if self._now >= self._next_status:
            self._show_status()

    def _receive(self) -> None:
        for source, frames in self._inputs.messages():
            wire = self._intake.receive(source, frames, self._clock.now())
            if wire and not self._tape.add(wire):
                message = "The disk is too far behind, so messages are being dropped. Their rows are marked stale."
                self._warnings.warn("dropped", message, self._now)
            if self._intake.pressed:
                self._now = self._clock.now()
                self._act(Action(self._intake.pressed.pop()))

    def _tick(self) -> None:
        self._next_tick = self._now + _TICK_NS
        self._tape.flush(self._now)
        self._report_disk_failures()
        if self._takes.state == "finishing":
            return
        self._check_streams()
        self._inputs.unhurried = self._intake.unhurried()
        self._check_own_clock()
        self._bytes_seen.append((self._now, self._tape.bytes_seen))
        if self._ready:
            self._check_room()
        else:
            self._get_ready()

    def _get_ready(self) -> None:
        self._watch.give_up_if_due(self._now)
        if self._watch.obstacle() or not self._watch.has_lead_in(self._now):
            return
        if self._setup is None:
            self._setup = Setup(profile=self._profile, sizes=self._intake.sizes)
            self._builder.prepare(self._setup)
        if self._builder.prepared and all(keys.is_settled(self._now) for keys in self._keys):
            self._ready = True
            self._emit(Ready(episodes=self._builder.tally.episodes))

    def _wind_down(self) -> None:
        self._tape.run_on(self._now, self._watch.all_past_ns(self._now))
        if self._takes.state == "finishing" and self._tape.is_idle:
            if not self._closing:
                self._closing = True
                self._writer.close()
            if self._writer.closed:
                self._builder.finish()

    def _act(self, action: Action) -> None:
        self._check_streams()
        obstacle = self._watch.obstacle()
        if obstacle is None and not self._ready:
            obstacle = "the recorder is still getting ready."
        elif obstacle is None and (left := self._room()).seconds < room.START_S:
            obstacle = f"{left.describe()} Free some space."
        self._apply(self._takes.act(action, self._now, obstacle=obstacle, can_ask=self._can_ask()))

    def _apply(self, effects: Iterable[Effect]) -> None:
        for effect in effects:
            if isinstance(effect, Begin):
                assert self._setup
                periods = {name: health.period_ns() for name, health in self._intake.health.items()}
                by_arrival = [name for name in periods if self._intake.is_counted_but_unstamped(name)]
                take = Header(
                    take=new_id(),
                    task=self._task,
                    start_ns=effect.at_ns,
                    setup=self._setup,
                    periods_ns=periods,
                    by_arrival=by_arrival,
                )
                self._take = take
                self._tape.start(take)
                self._builder.tally.add(take.take)
                self._emit(Started(take=take.take, task=take.task))
            elif isinstance(effect, End):
                assert self._take
                self._take_s = (effect.at_ns - self._take.start_ns) / SECOND
                self._tape.stop(effect.at_ns)
            elif isinstance(effect, Judge):
                assert self._take
                self._tape.judge(effect.reason, self._now)
                self._builder.tally.stopped(self._take.take, self._take_s, effect.reason)
                self._emit(Stopped(take=self._take.take, reason=effect.reason, seconds=round(self._take_s, 3)))
            else:
                self._emit(effect)

    def _check_streams(self) -> None:
        if self._now < self._stalled_until:
            return
        self._watch.check(self._now)
        for stream in self._watch.outages():
            self._takes.outage(stream)

    def _check_own_clock(self) -> None:
        lead = self._clock.system_lead()
        step, self._intake.system_lead_ns = lead - self._intake.system_lead_ns, lead
        if abs(step) > SECOND // 4:
            message = (
                f"This computer's clock stepped by {step / SECOND:+.1f} s. Recorded times carry on without the step."
            )
            self._warnings.warn("own clock", message, self._now)

    def _check_room(self) -> None:
        left = self._room()
        if left.seconds < room.CLOSE_S and self._takes.state == "recording":
            self._apply(self._takes.close("disk_full", self._now))
            self._emit(Notice(event="error", message=f"{left.describe()} The take is set aside. Free some space."))
        elif left.seconds < room.WARN_S:
            self._warnings.warn("room", f"{left.describe()} Free some space.", self._now, counted=False)

    def _room(self) -> room.Room:
        (began, first), (ended, last) = self._bytes_seen[0], self._bytes_seen[-1]
        tally = self._builder.tally
        return room.Room(
            free_bytes=self._writer.free_bytes - self._writer.backlog_bytes,
            stored_rate=tally.stored_rate or room.guess_stored_rate(self._stored_sizes(), self._profile.fps),
            journal_rate=(last - first) * SECOND / max(1, ended - began),
            backlog_s=tally.backlog_s(self._takes.elapsed_ns(self._now) / SECOND),
        )

    def _stored_sizes(self) -> list[tuple[int, int]]:
        return [self._profile.cameras[name].stored_size(size) for name, size in self._intake.sizes.items()]

    def _report_disk_failures(self) -> None:
        while not self._writer.failures.empty():
            path, error = self._writer.failures.get()
            take = take_of(path)
            message = f"Cannot write {path}: {error.strerror}. What it holds so far is recovered. Check the disk."
            self._disk_failed = True
            self._emit(Notice(event="error", message=message, take=take))
            if self._take and self._take.take == take:
                self._apply(self._takes.close("recovered", self._now))

    def _note_trouble(self, trouble: Trouble) -> None:
        if trouble.kind != "restarted":
            self._tape.count(trouble.stream, trouble.kind, trouble.amount)
        self._warnings.warn(trouble.kind, trouble.message, self._now, trouble.stream)

    def _can_ask(self) -> bool:
        return any(keys.can_ask for keys in self._keys)

    def _emit(self, event: Event) -> None:
        self._display.event(event)
        self._next_status = 0

    def _show_status(self) -> None:
        self._next_status = self._now + _STATUS_NS
        takes, tally, left = self._takes, self._builder.tally, self._room()
        status = Status(
            state="waiting" if takes.state == "idle" and not self._ready else takes.state,
            root=str(self._workspace.root),
            task=self._task,
            elapsed_s=takes.elapsed_ns(self._now) / SECOND,
            spoiled=takes.spoiled_by is not None,
            episodes=tally.episodes,
            streams=self._watch.statuses(self._now, tally.stale_rows),
            backlog_s=left.backlog_s,
            disk_minutes=left.seconds / 60 if self._ready else None,
            takes=tally.latest(),
        )
        self._display.status(status)
