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
from benchmarks.processes import BenchmarkError, Program, Usage, peak
from benchmarks.rig import Rig
from benchmarks.rows import Check, Row, attempt, limit, ratio
from benchmarks.suites import Options
from recorder.meta.format.layouts.v3 import EPISODES_PER_FILE

# Each multiple of EPISODES_PER_FILE fills a v3.0 episodes file, which is the worst case for its commit.
MARKS = {"v3.0": (20, EPISODES_PER_FILE, 2 * EPISODES_PER_FILE), "v2.1": (20, 200, 500)}
LONG_MARKS = (20, EPISODES_PER_FILE, 2000)
SLOWEST_COMMIT_MS, SLOWEST_RESUME_MS = 250, 500  # an operator would begin to notice
BRISK_FPS, TAKE_S = 60, 0.035  # two rows
MAX_PENDING = 4
LONG_ROWS = 15 * 60 * FPS
HURRIED_FPS = 240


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


def level(what: str, samples: Sequence[Usage], early: Usage, late: Usage) -> Row:
    def shown(usage: Usage) -> str:
        return f"{usage.megabytes:.0f} MB; {usage.threads}; {usage.files}"

    most = peak(samples).megabytes
    return Row(
        f"{what}: peak memory; at the end memory, threads, files",
        f"{most:.0f} MB; {shown(late)}",
        limit(most, "<", 400, "{} MB"),
        ratio(late.megabytes / early.megabytes, "≤", 1.1),
        limit(late.threads - early.threads, "≤", 2, "+{}"),
        limit(late.files - early.files, "≤", 2, "+{}"),
        beside=f"early on {shown(early)}",
    )


def many_episodes(clip: Clip, marks: Sequence[int], version: str, folder: Path) -> Iterator[Row]:
    """`marks` are the episodes to look at. The second is the base for memory, threads and files."""
    work = folder / version
    work.mkdir()
    root, idle, copies = work / "recorded", [], [work / str(mark) for mark in marks]
    with Rig(clip, work, BRISK_FPS) as rig, rig.record(root, "--format", version) as program:
        program.next("ready")
        operator = Operator(rig, program)
        with program.watched(1) as samples:
            for mark, copy in zip(marks, copies, strict=True):
                operator.record_until(mark - commits.REPEATS)
                commits.snapshot(root, copy)
                operator.record_until(mark)
                time.sleep(0.2)  # the builder closes its encoders after it reports
                idle.append(program.usage())
    what, waits = f"{marks[-1]:,} takes, {version}", operator.waits_ms
    yield level(what, [*samples, *idle], idle[1], idle[-1])
    waited = f"{max(waits):.0f} ms (median {median(waits):.1f} ms)"
    yield Row(f"{what}: longest from key to start", waited, limit(max(waits), "≤", 100, "{} ms"))

    schema, later = commits.schema_of(rig.profile), " and ".join(f"{mark:,}" for mark in marks[1:])
    resumes, saves = zip(*(commits.resume_and_commit(copy, schema) for copy in copies), strict=True)
    self_contained = Check("no old rows", not any(commits.needs_old_rows(copy, schema) for copy in copies))
    for job, (first, *rest), most, more in (
        ("commit", saves, SLOWEST_COMMIT_MS, []),
        ("resume", resumes, SLOWEST_RESUME_MS, [self_contained]),
    ):
        yield Row(
            f"{what}: {job} at episodes {later}",
            "; ".join(f"{each:.1f} ms" for each in rest),
            limit(max(rest), "≤", most, "{} ms"),
            *more,
            beside=f"at episode {marks[0]} {first:.1f} ms",
        )
    shutil.rmtree(work)


def long_take(clip: Clip, rows: int, fps: int, version: str, folder: Path) -> Row:
    seconds = rows / fps - 0.1  # at 15 minutes exactly the recorder would start another take
    with Rig(clip, folder, fps) as rig, rig.record(root := folder / "long", "--format", version) as program:
        program.next("ready")
        with program.watched(seconds / 100) as samples:
            _, committed = rig.take(program, seconds)
    shutil.rmtree(root)
    if committed["frames"] < 0.9 * seconds * fps:
        raise BenchmarkError(f"The long take ended after {committed['frames']} rows. Is the machine busy? Try --long.")
    fifth = max(1, len(samples) // 5)
    what = f"One take of {committed['frames']:,} rows at {fps} fps, {version}"
    return level(what, samples, peak(samples[fifth : 2 * fifth]), peak(samples[-fifth:]))


def run(options: Options) -> Iterator[Row]:
    clip = Clip.of(footage.load(options.video, 150))
    rows, fps = LONG_ROWS // 30 if options.quick else LONG_ROWS, FPS if options.long else HURRIED_FPS
    for version, usual in MARKS.items():
        marks = (20, 40, 60) if options.quick else LONG_MARKS if options.long else usual
        yield from many_episodes(clip, marks, version, options.scratch)
    for version in MARKS if options.long else ["v3.0"]:  # the formats differ only in the commit
        yield attempt(f"One long take, {version}", long_take, clip, rows, fps, version, options.scratch)
