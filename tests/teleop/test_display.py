"""What `recorder record` shows, through real pipes and a real terminal."""

import json
import os
import pickle
import pty
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from rich.segment import Segment

from recorder.capture.events import CANNOT_START, Finished, Ready, Started, Status, Stopped, StreamStatus, TakeStatus
from recorder.journal.reports import Notice
from recorder.meta.ledger.records import Committed
from recorder.teleop import background
from recorder.teleop.dashboard import screen
from recorder.teleop.dashboard.layout import render
from recorder.teleop.lines import LinePresenter, json_line
from tests.support.terminal import Pty

HOSTILE = "[bold red]cup[/] \x1b[2J\x1b]0;title\x07\n:smile: \udcff"


def stream(name, state="ok", port=5555, problem=None):
    rate_hz, age_s = {"ok": (29.97, 0.012), "waiting": (None, None)}.get(state, (0.0, 3.2))
    return StreamStatus(name, f"tcp://127.0.0.1:{port}", state, True, rate_hz, age_s, 7, problem)


IDLE = Status(
    state="idle",
    root="data/cups",
    task="Put the cup on the shelf",
    elapsed_s=0.0,
    had_outage=False,
    episodes=42,
    streams=(stream("front"), stream("wrist"), stream("arm", port=5557)),
    backlog_s=0.4,
    disk_minutes=340.2,
    takes=(
        TakeStatus(1, 14.2, "kept", None, 41),
        TakeStatus(2, 3.0, "discarded", "interrupted", 0),
        TakeStatus(3, 65.0, "saving", None, None),
    ),
)
RECORDING = replace(IDLE, state="recording", elapsed_s=83.9)
TWELVE = tuple(stream(f"camera_{n}") for n in range(12))
AWAITED = tuple(stream(f"camera_{n}", "waiting", 6000 + n) for n in range(12))
LONG_WARNING = Notice(event="warning", message="The disk is slow. " * 9 + "Record to another disk.")
FINISHED = Finished(root="data/cups", episodes=43, kept=1, discarded=1)
EVENTS = [
    Ready(episodes=42),
    Started(take="t1", task=HOSTILE + "杯"),
    Stopped(take="t1", reason=None, seconds=2.0),
    Committed(take="t1", verdict="kept", reason=None, episode_index=42, frames=60),
    Committed(take="t2", verdict="discarded", reason="redo", episode_index=0, frames=1),
    Notice(event="error", message="The disk is full."),
    Notice(event="warning", message="No picture for 1 s.", stream="wrist"),
    FINISHED,
]

CHILD = """
import os, pickle, sys
from recorder.capture.events import Status
from recorder.apps.common.console import reporting
from recorder.teleop import background
options, items, background.STALL_TIMEOUT_S = pickle.load(sys.stdin.buffer)
with reporting(**options) as shown:
    for item in items:
        (shown.status if isinstance(item, Status) else shown.event)(item)
print("rich" in sys.modules, end="", file=sys.stderr)
"""


def run_display(items, stdout=subprocess.PIPE, *, env=(), patience_s=30, code=CHILD, launcher=(), **options):
    return subprocess.run(
        [*launcher, sys.executable, "-c", code],
        input=pickle.dumps(({"json": False, **options}, items, patience_s)),
        stdout=stdout,
        stderr=subprocess.PIPE,
        env={**os.environ, "TERM": "xterm", "PYTHONIOENCODING": "utf-8", **dict(env)},
        timeout=60,
        check=True,
    )


def wait_for_frame(terminal):
    """Until the cursor is parked after the keys, which is a frame's last act."""
    start, parked = len(terminal.output), f"\x1b[{terminal.screen.lines};".encode()

    def done():
        last = terminal.output[start:].rpartition(parked)[2]
        return last.endswith(b"H") and last[:-1].isdigit() and last != b"1H"

    return terminal.wait_for(done)


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    with Pty() as terminal:
        yield terminal


@pytest.fixture
def show(terminal):
    with closing(
        background.BackgroundDisplay(terminal.tty, screen.DashboardPresenter(terminal.tty, "utf-8"))
    ) as display:

        def show(status, *events):
            for event in events:
                display.event(event)
            display.status(status)
            return wait_for_frame(terminal)

        yield show


def text_of(status, notices=(), width=80, height=24):
    return "\n".join("".join(part.text for part in row) for row in render(status, notices, width, height))


STATES = {
    "idle": (IDLE, ["IDLE", "30.0 Hz   12 ms     7", "kept: episode 41", "discarded: interrupted", "1:05 saving"]),
    "blocked": (replace(IDLE, streams=(stream("wrist", "frozen"),)), ["no take can start", "FROZEN", ":5555"]),
    "recording": (RECORDING, ["REC 1:23", "c start/save  x discard  r redo  q finish"]),
    "had_outage": (
        replace(RECORDING, had_outage=True, streams=(*TWELVE, stream("wrist", "silent"))),
        ["outage: this take will be set aside", "1:23", "SILENT", "3.2 s", "+3 more"],
    ),
    "asking": (replace(RECORDING, state="asking"), ["SAVE?", "c save  x discard  q set aside"]),
    "asking had_outage": (replace(RECORDING, state="asking", had_outage=True), ["will be set aside", "x discard"]),
    "finishing": (replace(IDLE, state="finishing"), ["FINISHING", "0.4 s left to encode"]),
    "waiting": (
        replace(IDLE, state="waiting", streams=(stream("front"), stream("arm", "waiting", 5557, "no field 'q'"))),
        ["WAITING   for arm", "tcp://127.0.0.1:5557", "no field 'q'"],
    ),
    "waiting for twelve": (replace(IDLE, state="waiting", streams=AWAITED), [s.endpoint for s in AWAITED]),
    "twelve": (replace(IDLE, streams=TWELVE), [f"{s.name} " for s in TWELVE]),
}


@pytest.mark.parametrize(("status", "expected"), STATES.values(), ids=STATES)
def test_every_state_fits_80x24(terminal, show, status, expected):
    text = show(status)
    for phrase in [*expected, status.task, "340 min left", "backlog 0.4 s", "42 episodes"]:
        assert phrase in text
    assert ["█" in line for line in terminal.screen.display[:7]] == [False, *[True] * 5, False]
    assert terminal.screen.buffer[0][0].bg == terminal.screen.buffer[0][79].bg != "default"
    assert terminal.screen.cursor.y == 23
    assert b"\x1b[?" not in terminal.output, "a terminal mode would outlive SIGKILL"


def test_no_key_is_offered_while_finishing():
    assert "q finish" in text_of(IDLE) and "q finish" not in text_of(STATES["finishing"][0])


def test_a_frame_leaves_nothing_of_the_last_even_after_a_resize(terminal, show):
    for size in [(80, 24), (132, 43), (50, 10)]:
        terminal.resize(*size)
        for status, _ in STATES.values():
            shown = [line.rstrip() for line in show(status).split("\n")]
            assert shown == [line.rstrip() for line in text_of(status, (), *size).split("\n")]


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (20, 8), (40, 18), (76, 19), (80, 24), (250, 70)])
def test_nothing_overflows(size):
    wide = "杯子を棚に置く" * 30
    crowded = replace(RECORDING, task=wide, root=wide, streams=(stream(wide, "silent", problem=wide), *AWAITED))
    for status in [crowded, replace(IDLE, task="", streams=(), disk_minutes=None), *(s for s, _ in STATES.values())]:
        rows = render(status, [LONG_WARNING, Notice(event="error", message=wide)], *size)
        assert len(rows) == size[1]
        assert max(map(Segment.get_line_length, rows)) <= size[0]


def test_markup_and_escape_codes_stay_text(terminal, show):
    status = replace(IDLE, task=HOSTILE, root="\x1b[2J", streams=(stream("[b]\x07", "silent", problem=HOSTILE),))
    text = show(status, Notice(event="error", message=HOSTILE))
    assert text.count("[bold red]cup[/]") == 3
    assert ":smile:" in text
    assert b"\x1b[2J" not in terminal.output
    assert b"\x07" not in terminal.output


def test_long_notices_keep_their_remedy():
    for notice in [LONG_WARNING, Notice(event="error", message="It broke. " * 200 + "Record to another disk.")]:
        chatter = [Notice(event="info", message=f"Note {n}") for n in range(5)]
        text = text_of(replace(IDLE, streams=TWELVE), [notice, *chatter])
        assert "Record to another disk." in " ".join(text.split())


def test_only_visible_changes_are_drawn_and_notices_fade(terminal, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(screen.time, "monotonic", lambda: now[0])
    painter = screen.DashboardPresenter(terminal.tty, "utf-8")
    painter.event(LONG_WARNING, 0)
    assert b"The disk is slow" in painter.status(RECORDING)
    assert painter.status(replace(RECORDING, elapsed_s=83.95)) == b""
    assert b"shelf" not in painter.status(replace(RECORDING, elapsed_s=84))
    now[0] += 31
    frame = painter.status(replace(RECORDING, elapsed_s=84))
    assert frame
    assert b"The disk is slow" not in frame


@pytest.mark.slow
def test_ascii_terminal_without_colour_ends_with_errors_and_summary(terminal):
    warnings = [Notice(event="warning", message=f"Slow {n}.") for n in range(9)]
    items = [*EVENTS, *warnings, replace(IDLE, task="杯 " * 90)]
    run_display(items, terminal.tty, env={"NO_COLOR": "1", "PYTHONIOENCODING": "ascii"})
    text = terminal.wait_for(lambda: "43 episodes." in terminal.text())
    after_frame = text.partition("u undo")[2]
    assert "Error: The disk is full." in after_frame
    assert "Slow 8." in after_frame
    assert "Slow 0." not in after_frame
    assert b"######" in terminal.output
    assert terminal.output.isascii()
    assert {(cell.fg, cell.bg) for row in terminal.screen.buffer.values() for cell in row.values()} == {
        ("default", "default")
    }


@pytest.mark.slow
def test_json_is_one_object_a_line_and_nothing_else():
    result = run_display([IDLE, *EVENTS], json=True)
    objects = [json.loads(line) for line in result.stdout.splitlines()]
    assert [entry["event"] for entry in objects] == [event.event for event in EVENTS]
    assert objects[1]["task"] == EVENTS[1].task
    assert objects[3]["reason"] is None
    assert objects[5] == {"event": "error", "message": "The disk is full."}
    assert objects[6]["stream"] == "wrist"
    assert result.stderr == b"False", "rich was imported"


@pytest.mark.slow
def test_a_dumb_terminal_gets_plain_lines(terminal):
    result = run_display([IDLE, *EVENTS], terminal.tty, env={"TERM": "dumb", "PYTHONIOENCODING": "ascii"})
    text = terminal.wait_for(lambda: terminal.output.endswith(b"43 episodes.\r\n"))
    assert terminal.output.count(b"\n") == len(EVENTS)
    assert b"\x1b" not in terminal.output
    assert "Kept take t1 as episode 42, 60 frames." in text
    assert "Warning: wrist: No picture for 1 s." in text
    assert result.stderr == b"False", "rich was imported"


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["unread", "closed"])
def test_a_useless_pipe_does_not_hold_up_the_exit(reader):
    read_end, write_end = os.pipe()
    with os.fdopen(read_end) as reading, os.fdopen(write_end, "w") as writing:
        if reader == "closed":
            reading.close()
        assert run_display(EVENTS * 2000, writing, patience_s=0.2).stderr == b"False"


@pytest.mark.slow
def test_a_file_that_inherits_a_closed_stdout_is_left_alone(tmp_path):
    journal = tmp_path / "journal"
    code = f"journal = open({str(journal)!r}, 'w'); assert journal.fileno() == 1\n{CHILD}"
    run_display(EVENTS, code=code, launcher=["sh", "-c", 'exec "$@" >&-', "sh"], json=True)
    assert journal.read_bytes() == b""


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_terminal_that_closes_is_no_error():
    master, slave = pty.openpty()
    with closing(background.BackgroundDisplay(slave, screen.DashboardPresenter(slave, "utf-8"))) as display:
        os.close(master)
        display.status(RECORDING)
        display.event(FINISHED)
    os.close(slave)


def test_a_late_reader_of_a_non_blocking_pipe_gets_whole_lines_and_the_newest(monkeypatch):
    monkeypatch.setattr(background, "BACKLOG", 20)
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    with (
        closing(background.BackgroundDisplay(write_end, LinePresenter(json_line, "ascii"))) as display,
        os.fdopen(read_end) as reading,
    ):
        for _ in range(200):
            display.event(Notice(event="info", message="x" * 100_000))
        display.event(FINISHED)
        objects = []
        while not objects or objects[-1]["event"] != "finished":
            objects.append(json.loads(reading.readline()))
    os.close(write_end)
    skipped = sum(int(entry["message"].split()[1]) for entry in objects if entry["event"] == "warning")
    assert skipped > 0
    assert skipped + sum(entry["event"] == "info" for entry in objects) == 200


def test_an_alarm_leaves_the_dashboard_when_it_is_over():
    def shown(*events):
        shows = screen.DashboardPresenter(-1, "utf-8")
        for event in events:
            shows.event(event, 0)
        return shows.status(Status("idle", "dir", "task", 0, False, 0, (), 0, None, ())).decode()

    alarms = [Notice(event="error", message=f"{name} has died", stream=name) for name in ("arm", "wrist")]
    alarms.append(Notice(event="warning", message=f"{CANNOT_START}: no arm"))
    later = shown(*alarms, Notice(event="info", message="arm is back", stream="arm"), Started(take="a", task="b"))
    assert "no arm" in shown(*alarms) and "wrist has died" in later
    assert "arm has died" not in later and "no arm" not in later
