"""Collects the `Status` that the dashboard shows."""

from __future__ import annotations

from dataclasses import dataclass

from recorder.capture.events import Status, TaskStatus
from recorder.capture.streams.monitor import StreamMonitor
from recorder.capture.takes.schedule import TaskSchedule
from recorder.capture.takes.state_machine import TakeStateMachine
from recorder.capture.takes.tracker import TakeTracker
from recorder.meta.profile.controls import Action
from recorder.sources.clocks import SECOND
from recorder.writers.workspace.disk_budget import DiskBudget


@dataclass(frozen=True)
class StatusMaker:
    root: str
    schedule: TaskSchedule
    takes: TakeStateMachine
    tracker: TakeTracker
    monitor: StreamMonitor
    hints: dict[Action, str]

    def status(self, now_ns: int, ready: bool, left: DiskBudget) -> Status:
        schedule, takes, tracker = self.schedule, self.takes, self.tracker
        countdown = takes.countdown_ns(now_ns)
        return Status(
            state="waiting" if takes.state == "idle" and not ready else takes.state,
            root=self.root,
            task=takes.take_task if takes.state in ("recording", "asking") else takes.next_task,
            elapsed_s=takes.elapsed_ns(now_ns) / SECOND,
            had_outage=takes.outage_stream is not None,
            episodes=tracker.episodes,
            streams=self.monitor.statuses(now_ns, tracker.stale_rows),
            backlog_s=left.backlog_s,
            disk_minutes=left.seconds / 60 if ready else None,
            takes=tracker.latest(),
            tasks=tuple(
                TaskStatus(text, tracker.by_task[text], schedule.tasks.get(text), text == takes.next_task)
                for text in (takes.tasks if schedule.shows_tasks else ())
            ),
            countdown_s=None if countdown is None else countdown / SECOND,
            wanted=(takes.kept, schedule.num_episodes) if schedule.num_episodes else None,
            subtask=takes.subtask,
            intervening=takes.intervening,
            keys=self.hints,
        )
