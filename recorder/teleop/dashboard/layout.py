"""The dashboard's layout, as a pure function of the status, the notices and the terminal's size."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from rich.segment import Segment

from recorder.capture.events import Status, TaskStatus
from recorder.journal.reports import Notice
from recorder.meta.profile.controls import Action
from recorder.teleop.dashboard.banner import banner_for, draw_banner
from recorder.teleop.dashboard.cells import Row, shorten, shorten_start, span, wrap
from recorder.teleop.dashboard.tables import TAKES_WIDTH, has_problem, stream_table, take_table
from recorder.teleop.lines import event_text
from recorder.teleop.qr_code import QR_STYLE
from recorder.text import counted

MAIN_KEYS = {
    Action.START_OR_SAVE: "start/save",
    Action.DISCARD: "discard",
    Action.REDO: "redo",
    Action.FINISH: "finish",
}
MORE_KEYS = {  # shown if there is room
    "idle": {Action.UNDO: "undo", Action.NEXT_TASK: "task"},
    "recording": {Action.SUCCESS: "ok", Action.FAILURE: "fail", Action.SUBTASK: "mark", Action.INTERVENTION: "assist"},
}
ASKING_KEYS = {Action.START_OR_SAVE: "save", Action.DISCARD: "discard", Action.FINISH: "set aside"}
NOTICE_STYLES = {"error": "bold red", "warning": "yellow", "info": "none"}  # most severe first
MOST_NOTICES = 3
LONG_BACKLOG_S = 30
LOW_DISK_MINUTES = 15
ALARM = "bold reverse yellow"


def render_beside_code(
    status: Status, notices: Sequence[Notice], width: int, height: int, link: str, code: Sequence[str]
) -> list[Row]:
    """Adds the link's QR code on the right. A narrow terminal has room for it only until the first take."""
    room = width - len(code[0]) - 1 if code else 0
    is_before_takes = status.state in ("waiting", "idle") and not status.takes
    if room < (40 if is_before_takes else 80) or height <= len(code):
        return render(status, notices, width, height, link)
    return [
        [*Segment.adjust_line_length(row, room + 1), span(line, QR_STYLE)] if line else row
        for row, line in zip_longest(render(status, notices, room, height, link), code)
    ]


def render(status: Status, notices: Sequence[Notice], width: int, height: int, link: str = "") -> list[Row]:
    """Returns exactly `height` rows, none wider than `width`. `notices` are oldest first.

    The header and the key hints take the rows that they need. The tables and notices share the rest.
    """
    gap: list[Row] = [[]] if height >= 30 else []
    scale = max(1, min(height // 18, width // 56)) if height >= 18 else 0
    head = [
        *draw_banner(banner_for(status), width, scale),
        *gap,
        *_task(status.task, width, most_lines=2 if height >= 30 else 1),
        *(_task(status.next_task, width, 1, "next") if status.next_task else ()),
        *_tasks(status.tasks, width, most=max(0, (height - 16) // 2)),
        _gauges(status, width),
        *([span(f" {line}", "cyan")] for line in (wrap(f"page {link}", width - 1) if link else ())),
    ]
    foot = [*gap, _keys(status, width)] if height > 1 else []
    body = _body(status, notices, width, max(height - len(head) - len(foot), 0))
    rows = (head + body)[: height - len(foot)] + foot
    return [Segment.adjust_line_length(row, width, pad=False) for row in rows]


def _task(task: str, width: int, most_lines: int, label: str = "task") -> list[Row]:
    room = width - 7
    lines = wrap(task, room)
    if len(lines) > most_lines:
        lines = (*lines[: most_lines - 1], shorten(" ".join(lines[most_lines - 1 :]), room))
    return [[span("      " if index else f" {label} ", "dim"), span(line, "bold")] for index, line in enumerate(lines)]


def _gauges(status: Status, width: int) -> Row:
    disk = status.disk_minutes
    row = [
        span(" disk ", "dim"),
        span(
            "unknown" if disk is None else f"{disk:,.0f} min left",
            ALARM if disk is not None and disk < LOW_DISK_MINUTES else "none",
        ),
        span("   encoder backlog ", "dim"),
        span(f"{status.backlog_s:.1f} s", ALARM if status.backlog_s > LONG_BACKLOG_S else "none"),
    ]
    episodes = (
        "   {} of {} kept".format(*status.wanted) if status.wanted else f"   {counted(status.episodes, 'episode')}"
    )
    room = width - Segment.get_line_length(row) - len(episodes)
    if room >= 0:
        row.append(span(episodes))
    if room > 10:
        row.append(span(f" in {shorten_start(status.root, room - 5)}", "dim"))
    return row


def _keys(status: Status, width: int) -> Row:
    if status.state == "finishing":
        return [span(" exits by itself ", "dim")]
    row: Row = []
    hints = ASKING_KEYS if status.state == "asking" else MAIN_KEYS | MORE_KEYS.get(status.state, {})
    for action, words in hints.items():
        if action in status.keys and (action is not Action.NEXT_TASK or len(status.tasks) > 1):
            hint = [span(f" {status.keys[action]}", "bold cyan"), span(f" {words} ")]
            row += hint if action in MAIN_KEYS or Segment.get_line_length(row + hint) <= width else []
    return row


def _tasks(tasks: Sequence[TaskStatus], width: int, most: int) -> list[Row]:
    """Lists the tasks around the selected one, each with its key and its episode count."""
    chosen = next((n for n, task in enumerate(tasks) if task.is_next), 0)
    first = max(0, min(chosen - most // 2, len(tasks) - most))
    rows = []
    for number, task in list(enumerate(tasks, 1))[first : first + most]:
        done = task.target is not None and task.episodes >= task.target
        count = f"{task.episodes}/{task.target}" if task.target else str(task.episodes)
        key = span(f" {'>' if task.is_next else ' '} {number % 10 if number <= 10 else ' '}", "bold cyan")
        text = span(shorten(task.text, max(1, width - 16)), "bold" if task.is_next else "dim")
        rows.append([key, span(f" {count:>9} ", "bold green" if done else "none"), text])
    return rows


def _body(status: Status, notices: Sequence[Notice], width: int, height: int) -> list[Row]:
    # Streams with problems get rows before notices do, but a warning or an error always gets a few rows.
    needed = 2 + max(2, sum(1 + bool(stream.problem) for stream in status.streams if has_problem(stream)))
    reserved = min(3, height // 2) if any(notice.event != "info" for notice in notices) else 0
    messages = _notices(notices, width, max(height - needed, reserved))
    tables = _tables(status, width, height - len(messages))
    spare: list[Row] = [[] for _ in range(height - len(tables) - len(messages))]
    return spare[:1] + tables + spare[1:] + messages


def _tables(status: Status, width: int, height: int) -> list[Row]:
    if not status.takes or status.state == "waiting":
        return stream_table(status.streams, width - 1, height)
    if width < 76:
        streams = stream_table(status.streams, width - 1, height - 2 if height > 5 else height)
        return streams + take_table(status.takes, height - len(streams))
    streams_width = min(width - TAKES_WIDTH - 1, 96)
    streams = stream_table(status.streams, streams_width, height)
    return [
        Segment.adjust_line_length(left or [], streams_width + 1) + (right or [])
        for left, right in zip_longest(streams, take_table(status.takes, height))
    ]


def _notices(notices: Sequence[Notice], width: int, height: int) -> list[Row]:
    """The last verdict, then the most severe and newest notices that fit. Oldest first; only the top one may be cut."""
    severity = list(NOTICE_STYLES)
    ranked = sorted(
        range(len(notices)), key=lambda n: (notices[n].about != "verdict", severity.index(notices[n].event), -n)
    )
    chosen: dict[int, list[Row]] = {}
    for index in ranked[:MOST_NOTICES]:
        notice = notices[index]
        lines = wrap(event_text(notice), width - 4, None if chosen else height)
        if len(lines) <= height:
            height -= len(lines)
            style = NOTICE_STYLES[notice.event]
            chosen[index] = [[span(("   " if n else " > ") + line, style)] for n, line in enumerate(lines)]
    return [row for index in sorted(chosen) for row in chosen[index]]
