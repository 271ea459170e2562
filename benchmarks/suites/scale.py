"""Whether anything grows over thousands of episodes, or over one very long one."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks import commits, footage
from benchmarks.footage import Clip
from benchmarks.peers.features import FPS
from benchmarks.processes import Program, Usage, peak
from benchmarks.report import Check, Table, at_most
from benchmarks.rig import Rig
from benchmarks.suites import Options
from recorder.meta.layout_v3 import EPISODES_PER_FILE

FORMATS = ("v3.0", "v2.1")
EPISODES = 2000
TAKE_S = 0.07  # two rows
MAX_PENDING = 4
LONG_ROWS = 15 * 60 * FPS
HURRIED_FPS = 120
LEVEL_COLUMNS = ["Peak memory (< 400 MB)", "Memory (≤ +10%)", "Threads (≤ +2)", "Open files (≤ +2)"]


@dataclass
class Operator:
    """Starts each take straight after the last, without waiting for its commit."""

    rig: Rig
    program: Program
    episodes: int = 0
    pending: set[str] = field(default_factory=set)
    waits_ms: list[float] = field(default_factory=list)  # key to `started`, with a commit pending

    def record_until(self, episodes: int) -> None:
        while self.episodes < episodes:
            if len(self.pending) < min(MAX_PENDING, episodes - self.episodes):
                self._take()
            else:
                self._hear()

    def _take(self) -> None:
        pressed_at = self.rig.press("c")
        while (started_at := self._hear()) is None:
            pass
        if len(self.pending) > 1:
            self.waits_ms.append((started_at - pressed_at) * 1e3)
        time.sleep(TAKE_S)
        self.rig.press("c")

    def _hear(self) -> float | None:
        """Notes one event, and returns its time if it is a start."""
        event = self.program.next("committed", "started", "warning", "info", timeout=120)
        if event["event"] == "started":
            self.pending.add(event["take"])
            return event["at"]
        self.episodes += event["event"] == "committed"
        if event["event"] == "committed" or "nothing" in event["message"].lower():  # an empty take
            self.pending.discard(event.get("take"))
        return None


def level(samples: Sequence[Usage], early: Usage, late: Usage) -> list[Check]:
    return [
        at_most(peak(samples).megabytes, 400, "{:.0f} MB"),
        Check(f"{early.megabytes:.0f} → {late.megabytes:.0f} MB", late.megabytes <= 1.1 * early.megabytes),
        Check(f"{early.threads} → {late.threads}", late.threads <= early.threads + 2),
        Check(f"{early.files} → {late.files}", late.files <= early.files + 2),
    ]


def many_episodes(clip: Clip, marks: Sequence[int], formats: Sequence[str], folder: Path) -> tuple[Table, Table]:
    """`marks` are the episodes to look at. The first is the base for time, and the second for resources."""
    steady = Table(
        f"{marks[-1]:,} takes of two rows in one run. Arrows go from episode {marks[1]:,} to {marks[-1]:,}.",
        ["Format", *LEVEL_COLUMNS, "Key to `started`, median", "Longest (≤ 100 ms)"],
    )
    costs = Table(
        f"Commit and resume, each the median of the {commits.REPEATS} that end at that episode.",
        ["Format", "Episode", "Commit", "Ratio (≤ 5x)", "Read", "Resume", "Ratio (≤ 5x)", "Read", "Needs old rows"],
    )
    for version in formats:
        work = folder / version
        work.mkdir()
        root, idle = work / "recorded", []
        with Rig(clip, work) as rig, rig.record(root, version) as program:
            program.next("ready")
            operator = Operator(rig, program)
            with program.watched(1) as samples:
                for mark in marks:
                    operator.record_until(mark - commits.REPEATS)
                    commits.snapshot(root, work / str(mark))
                    operator.record_until(mark)
                    time.sleep(0.2)  # the builder closes its encoders after it reports
                    idle.append(program.usage())
        waits = operator.waits_ms
        steady.add(
            version,
            *level([*samples, *idle], idle[1], idle[-1]),
            f"{median(waits):.1f} ms",
            at_most(max(waits), 100, "{:.0f} ms"),
        )
        schema, base = commits.schema_of(rig.profile), None
        for mark in marks:
            resume, commit = commits.resume_and_commit(work / str(mark), schema)
            base = base or (commit, resume)
            cells: list[object] = []
            for cost, first in zip((commit, resume), base, strict=True):
                ratio = at_most(cost.milliseconds / first.milliseconds, 5)
                cells += [f"{cost.milliseconds:.1f} ms", ratio, f"{cost.kilobytes_read:,.0f} kB"]
            needs = commits.needs_old_rows(work / str(mark), schema)
            costs.add(version, f"{mark:,}", *cells, Check("yes" if needs else "no", not needs))
        shutil.rmtree(work)
    return steady, costs


def long_take(clip: Clip, rows: int, fps: int, formats: Sequence[str], folder: Path) -> Table:
    pace = "in real time" if fps == FPS else f"sent at {fps} fps rather than {FPS} (`--long` takes real time)"
    table = Table(
        f"One take of {rows:,} rows, {pace}. Arrows go from its second fifth to its last.",
        ["Format", "Rows", *LEVEL_COLUMNS, "Save"],
    )
    seconds = rows / fps - 0.1  # at 15 minutes exactly the recorder would start another take
    for version in formats:
        root = folder / "long"
        with Rig(clip, folder, fps) as rig, rig.record(root, version) as program:
            program.next("ready")
            with program.watched(seconds / 100) as samples:
                saved_at, committed = rig.take(program, seconds)
        fifth = max(1, len(samples) // 5)
        checks = level(samples, peak(samples[fifth : 2 * fifth]), peak(samples[-fifth:]))
        table.add(version, f"{committed['frames']:,}", *checks, f"{committed['at'] - saved_at:.1f} s")
        shutil.rmtree(root)
    return table


def run(options: Options) -> Iterator[Table]:
    clip = Clip.of(footage.load(options.video, 150))
    # Each multiple of EPISODES_PER_FILE fills a v3.0 episodes file, which is the worst case for its commit.
    marks = (20, 40, 60) if options.quick else (20, EPISODES_PER_FILE, EPISODES)
    yield from many_episodes(clip, marks, FORMATS, options.scratch)
    rows = LONG_ROWS // 30 if options.quick else LONG_ROWS
    yield long_take(clip, rows, FPS if options.long else HURRIED_FPS, FORMATS, options.scratch)
