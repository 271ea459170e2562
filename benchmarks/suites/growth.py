"""Each command and documented Python call on usual input, on ten times the episodes, and on ten times longer ones."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks import footage
from benchmarks.datasets import SMALL, one_take, repeated
from benchmarks.footage import Picture
from benchmarks.peers.features import FPS, JOINTS, VECTORS
from benchmarks.processes import LEROBOT, peer, run_to_end
from benchmarks.rows import Row, attempt, limit, ratio
from benchmarks.suites import MOST_GROWTH, Options
from benchmarks.takes import humanoid, simulate
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.records import new_id
from tests.support import journals
from tests.support.bags import START_NS, BagRig, write_rosbag2
from tests.support.command import RECORDER
from tests.support.hub import OWNER, Hub
from tests.support.row_files import aloha
from tests.support.scripted import ScriptedRig

MOST_MB = 300


class Size(NamedTuple):
    episodes: int
    rows: int


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


class Job(NamedTuple):
    name: str
    words: str  # a call of peers/jobs.py and its arguments, with the fields that `Runner.cost` fills in
    kept: bool = False  # the jobs after it get the dataset as it left it


def export(name: str, options: str = "") -> Job:
    return Job(name, f"command export {{root}} --output {{out}} {options}")


JOBS = (
    Job("`merge` with a copy", "command merge {root} {source} --output {out}"),
    Job("`merge --into`", "command merge {root} --into {out}"),
    Job("`relabel`", "command relabel {root} 1-{tenth} --task another"),
    Job("`reshape --rename`", "command reshape {root} --rename joint_0=base"),
    Job("`discard`", "command discard {root} 1-{tenth}", kept=True),
    Job("`restore`", "command restore {root} 0-{last_discarded}"),
    Job("`annotate`", "command annotate {root}", kept=True),
    Job("`info --episodes`", "command info {root} --episodes"),
    Job("`info --where --by`", "command info {root} --where seconds>1 --by task"),
    Job("`check`", "command check {root}"),
    Job("`check --deep`", "command check {root} --deep"),
    Job("`check --sync`", "command check {root} --sync"),
    Job("`check --repair`", "command check {root} --repair"),
    Job("`review`, to its first answers", "review {root}"),
    export("`export`"),
    export("`export --format v2.1 --labels`", "--format v2.1 --labels"),
    export("`export --trim-idle`", "--trim-idle"),
    export("`export --where --split`", "--where seconds>1 --split test=0.2"),
    export("`export --rename --join --dtype`", "--rename camera_0=a --join both=action,{state} --dtype both=float64"),
    export("`export --relative-stats`", "--relative-stats 50"),
    export("`export --fps`", "--episodes 1-{tenth} --fps 15 --any-rate action"),
    export("`export --crop --resize`", "--episodes 1-{tenth} --crop 0,0,120,120 --resize 64x64"),
    export("`export --shift`", "--episodes 1-{tenth} --shift camera_0=70"),
    export("`export --cut`", "--episodes 1-{tenth} --cut 0.5:0.9"),
    export("`export --split-at`", "--episodes 1-{tenth} --split-at subtasks"),
    Job("`push`", "command push {root} {repo} --yes"),
    Job("`pull`", "command pull {repo} {out}"),
    Job("`Dataset`", "read {root}"),
    Job("`Mixture`", "sample {root}"),
    Job("`make_loaders`, to its first batch", "load {root} {out}"),
    Job("`relabel`, which then updates the scores", "command relabel {root} 1-{tenth} --task another"),
    Job("`recover`", "recover {crashed}"),
    Job("`DatasetWriter`", "write {out} {tenth} {rows}"),
    Job("`probe` of bags", "command probe {given.bags} --out {out}"),
    Job("`import` of bags", "command import {given.bags} --output {out} --task work --workers 1"),
    Job("`import` of HDF5", "command import {given.hdf5} --output {out} --task work --rate 30 --workers 1"),
    Job("`rebuild`", "command rebuild {given.recorded} --profile {given.later_camera} --output {out} --workers 1"),
)


class Input:
    """A dataset of one size. Each job gets a fresh copy."""

    def __init__(self, size: Size, usual: Size, pictures: list[Picture], folder: Path) -> None:
        self.size, self.folder, self.source = size, folder, folder / "source"
        self._takes, self._seconds = range(size.episodes // usual.episodes), size.rows / FPS
        states, cycles = [simulate(seed).state for seed in range(40)], size.rows // usual.rows

        def joints(number: int) -> Array:
            chain = humanoid([states[(number + n) % len(states)] for n in range(cycles)], JOINTS)
            return chain[np.linspace(0, len(chain) - 1, size.rows).astype(int)]

        take = one_take(folder / "take", pictures, size.rows, SMALL, cameras=1)
        repeated(take, self.source, size.episodes, joints=joints)

    @cached_property
    def bags(self) -> Path:
        (folder := self.folder / "bags").mkdir()
        for take in self._takes:
            write_rosbag2(folder / str(take), BagRig(self._seconds, START_NS + take * 10**12).messages())
        return folder

    @cached_property
    def hdf5(self) -> Path:
        (folder := self.folder / "hdf5").mkdir()
        for take in self._takes:
            aloha(folder / f"episode_{take}.hdf5", rows=self.size.rows, plus=take)
        return folder

    @cached_property
    def recorded(self) -> Path:
        """With raw files."""
        for take in self._takes:
            ScriptedRig(seed=take).record(self.folder / "recorded", self._seconds)
        return self.folder / "recorded"

    @cached_property
    def later_camera(self) -> Path:
        profile = ScriptedRig(changes={"cameras.front.latency_s": 0.1}).profile
        (path := self.folder / "later.yaml").write_text(profile.model_dump_json(exclude_defaults=True))
        return path

    def keep_result(self) -> None:
        shutil.rmtree(self.source)
        (self.folder / "work/root").rename(self.source)


class Runner(ExitStack):
    """The processes that run jobs, and a stand-in for the Hub on loopback."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self.hub = self.enter_context(Hub(scratch / "hf"))
        self.core = self.enter_context(peer("jobs", env=self.hub.env))
        self.with_torch = self.enter_context(peer("jobs", component=LEROBOT))

    def cost(self, job: Job, given: Input) -> Cost:
        shutil.rmtree(work := given.folder / "work", ignore_errors=True)
        shutil.copytree(given.source, work / "root", copy_function=_link_or_copy)
        tenth, repo = given.size.episodes // 10, f"{OWNER}/{given.folder.name}"
        fields = {name: work / name for name in ("root", "out", "crashed")} | given.size._asdict()
        fields |= {"source": given.source, "repo": repo, "tenth": tenth, "last_discarded": tenth - 1}
        words = [word.format(given=given, state=VECTORS[0], **fields) for word in job.words.split()]
        if job.name == "`recover`":
            for take in (new_id() for _ in range(tenth)):
                journals.write_journal(work / "crashed", take, journals.batches(take, given.size.rows))
        elif job.name == "`push`":
            self.hub.repos.pop(repo, None)
            self.hub.blobs.clear()  # or it would be spared the upload
        os.sync()
        done = (self.with_torch if job.name.startswith("`make_loaders`") else self.core).ask(words=words)
        return Cost(done["seconds"], done["megabytes"])


def _link_or_copy(source: str, copy: str) -> None:
    """Some other files are changed in place."""
    (os.link if source.endswith((".mp4", ".parquet")) else shutil.copy2)(source, copy)


def row_of(job: Job, usual: Cost, more: Cost, longer: Cost) -> Row:
    checks = (
        ratio(max(more.seconds, longer.seconds) / usual.seconds, "≤", MOST_GROWTH),
        limit(max(more.megabytes, longer.megabytes), "≤", MOST_MB, "{} MB"),
    )
    return Row(job.name, str(usual), *checks, beside=f"more {more}; longer {longer}")


def run(options: Options) -> Iterator[Row]:
    usual, repeats = (Size(10, 60), 1) if options.quick else (Size(30, 300), 3)
    sizes = usual, usual._replace(episodes=10 * usual.episodes), usual._replace(rows=10 * usual.rows)
    pictures = footage.load(options.video, 60)
    inputs = [Input(size, usual, pictures, options.scratch / str(number)) for number, size in enumerate(sizes)]
    whole = run_to_end(RECORDER, "info", inputs[0].source)
    yield Row("`info` with its start-up: CPU, memory", str(Cost(whole.cpu_s, whole.megabytes)))
    with Runner(options.scratch) as runner:

        def measure(job: Job) -> Row:
            _with_imports, *net = (runner.cost(job, inputs[0]) for _ in range(1 + repeats))
            larger = [runner.cost(job, each) for each in inputs[1:]]
            for each in inputs if job.kept else ():
                each.keep_result()
            return row_of(job, Cost._make(map(median, zip(*net, strict=True))), *larger)

        for job in JOBS:
            yield attempt(job.name, measure, job)
