"""Puts together what the dashboard shows of a session."""

from __future__ import annotations

from dataclasses import dataclass

from recorder.meta.controls import Action
from recorder.session.agenda import Agenda
from recorder.session.events import Status, TaskStatus
from recorder.session.takes import Takes
from recorder.session.tally import Tally
from recorder.session.watch import StreamWatch
from recorder.streams.clocks import SECOND
from recorder.writers.room import Room


@dataclass(frozen=True)
class StatusMaker:
    root: str
    agenda: Agenda
    takes: Takes
    tally: Tally
    watch: StreamWatch
    hints: dict[Action, str]

    def status(self, now_ns: int, ready: bool, left: Room) -> Status:
        agenda, takes, tally = self.agenda, self.takes, self.tally
        countdown = takes.countdown_ns(now_ns)
        return Status(
            state="waiting" if takes.state == "idle" and not ready else takes.state,
            root=self.root,
            task=takes.take_task if takes.state in ("recording", "asking") else takes.next_task,
            elapsed_s=takes.elapsed_ns(now_ns) / SECOND,
            spoiled=takes.spoiled_by is not None,
            episodes=tally.episodes,
            streams=self.watch.statuses(now_ns, tally.stale_rows),
            backlog_s=left.backlog_s,
            disk_minutes=left.seconds / 60 if ready else None,
            takes=tally.latest(),
            tasks=tuple(
                TaskStatus(text, tally.by_task[text], agenda.tasks.get(text), text == takes.next_task)
                for text in (takes.tasks if agenda.shows_tasks else ())
            ),
            countdown_s=None if countdown is None else countdown / SECOND,
            wanted=(takes.kept, agenda.num_episodes) if agenda.num_episodes else None,
            subtask=takes.subtask,
            intervening=takes.intervening,
            keys=self.hints,
        )
