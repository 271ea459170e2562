"""What a run inherits from one that was cut short, and what the terminal says of the last take."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from recorder.capture.events import Finished, Ready, Started, Status, Stopped, TaskChosen
from recorder.capture.last_run import LastRunFile
from recorder.capture.takes.fate import fate_of
from recorder.capture.takes.tracker import TakeTracker
from recorder.journal.reports import Notice, Recalled, Undone
from recorder.meta.ledger.pending import Amendment
from recorder.meta.ledger.records import Committed
from recorder.teleop.dashboard.layout import render
from recorder.teleop.dashboard.notices import RecentNotices
from recorder.writers.workspace.workspace import Workspace

TAKE = [Ready(episodes=0), TaskChosen(task="b", number=2), Started(take="t1", task="b")]
CUT, FINISHED = Stopped(take="t1", reason="interrupted", seconds=1), Finished(root="", episodes=0, kept=0, discarded=0)


def run(root, events, tasks="ab", signalled=False):
    """Returns the task and the take that the run inherits."""
    with closing(LastRunFile(Workspace(root), list(tasks), SimpleNamespace(came=signalled))) as file:
        inherited = file.run.task, file.run.take
        for event in events:
            file.event(event)
    return inherited


@pytest.mark.parametrize(
    ("ending", "signalled", "inherited"),
    [([], False, ("b", "t1")), ([CUT, FINISHED], True, ("b", "t1")), ([CUT, FINISHED], False, ("a", None))],
)
def test_only_a_run_that_was_cut_short_is_remembered(tmp_path, ending, signalled, inherited):
    run(tmp_path, TAKE + ending, signalled=signalled)
    assert run(tmp_path, [FINISHED]) == run(tmp_path, []) == inherited  # the first of these was never ready


def test_other_tasks_or_a_damaged_file_start_on_the_first_task(tmp_path):
    run(tmp_path, TAKE)
    assert run(tmp_path, [], tasks="cb") == ("c", "t1")
    (tmp_path / ".logs/last_run.json").write_bytes(b"\xff{")
    assert run(tmp_path, []) == ("a", None)


def test_the_fate_follows_an_undo_that_overtakes_the_commit():
    tracker, stored = TakeTracker(lambda _: None), {"take": "t1", "episode_index": 0, "frames": 30}
    tracker.add("t1")
    tracker.stopped("t1", 1, None, None)
    tracker.amended(Amendment(take="t1", reason="operator", success=None, in_place=False))
    for report, headline in (
        (Committed(verdict="kept", reason=None, **stored), "Take 1 is being discarded"),
        (Undone(verdict="discarded", reason="operator", **stored), "Take 1 was discarded"),
    ):
        tracker.handle(report)
        assert fate_of(tracker.last("t1")).headline == headline


def test_the_dashboard_shows_the_verdict_beside_errors_until_the_next_one():
    notices = RecentNotices()
    TakeTracker(notices.event, "t1").handle(Recalled(take="t1", stored=None))
    for stream in "abc":
        notices.event(Notice(event="error", message=f"{stream} has gone silent", stream=stream))

    def screen():
        status = Status("recording", "/data", "pour", 0, False, 0, (), 0, None, (), next_task="wipe")
        return "".join(cell.text for row in render(status, notices.current(), 80, 24) for cell in row)

    assert "Last run's take was not saved" in screen() and "next wipe" in screen()
    notices.event(Stopped(take="t2", reason=None, seconds=1))
    assert "not saved" not in screen()
