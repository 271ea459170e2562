"""Each command and documented Python call on usual input, on ten times the episodes, and on ten times longer ones."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks import footage
from benchmarks.datasets import SMALL, one_take, repeated
from benchmarks.footage import Clip, Picture
from benchmarks.peers.features import JOINTS
from benchmarks.processes import LEROBOT, peer, run_to_end
from benchmarks.rig import Rig
from benchmarks.rows import Row, ratio
from benchmarks.suites import MOST_GROWTH, Options
from benchmarks.takes import humanoid, simulate
from recorder.meta.format.arrays import Array
from recorder.meta.ledger.records import new_id
from tests.support import journals
from tests.support.command import RECORDER
from tests.support.hub import OWNER, Hub

LEAST_MB = 1  # below this, a peak is the allocator's noise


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


JOBS = (
    Job("`annotate`", "command annotate {root}", kept=True),
    Job("`info --episodes`", "command info {root} --episodes"),
    Job("`check`", "command check {root}"),
    Job("`check --deep`", "command check {root} --deep"),
    Job("`check --repair`", "command check {root} --repair"),
    Job("`review`, to its first answers", "review {root}"),
    Job("`export`", "command export {root} --output {out}"),
    Job("`export --format v2.1 --labels`", "command export {root} --output {out} --format v2.1 --labels"),
    Job("`export --trim-idle`", "command export {root} --output {out} --trim-idle"),
    Job("`merge` with a copy", "command merge {root} {source} --output {out}"),
    Job("`push`", "command push {root} {repo} --yes"),
    Job("`pull`", "command pull {repo} {out}"),
    Job("`Dataset`", "read {root}"),
    Job("`Mixture`", "sample {root}"),
    Job("`make_loaders`, to its first batch", "load {root} {out}"),
    Job("`relabel`", "command relabel {root} 1-{tenth} --task another"),
    Job("`discard`", "command discard {root} 1-{tenth}", kept=True),
    Job("`restore`", "command restore {root} 0-{last_discarded}"),
    Job("`recover`", "recover {crashed}"),
    Job("`probe`", "command probe {endpoint} --seconds {listen_s} --out {out}"),
    Job("`DatasetWriter`", "write {out} {tenth} {rows}"),
    Job("`Publisher.send`", "publish {episodes} {rows}"),
)


class Input:
    """A dataset of one size. Each job gets a fresh copy."""

    def __init__(self, size: Size, usual: Size, pictures: list[Picture], folder: Path) -> None:
        self.size, self.pictures, self.folder, self.source = size, pictures, folder, folder / "source"
        self.scale = size.episodes * size.rows / (usual.episodes * usual.rows)
        states, cycles = [simulate(seed).state for seed in range(40)], size.rows // usual.rows

        def joints(number: int) -> Array:
            chain = humanoid([states[(number + n) % len(states)] for n in range(cycles)], JOINTS)
            return chain[np.linspace(0, len(chain) - 1, size.rows).astype(int)]

        take = one_take(folder / "take", pictures, size.rows, SMALL, cameras=1)
        repeated(take, self.source, size.episodes, joints=joints)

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
        with ExitStack() as held:
            if job.name == "`recover`":
                for take in (new_id() for _ in range(tenth)):
                    journals.write_journal(work / "crashed", take, journals.batches(take, given.size.rows))
            elif job.name == "`probe`":
                rig = held.enter_context(Rig(Clip.of(given.pictures), work))
                fields |= {"endpoint": rig.cameras.endpoint, "listen_s": 0.5 * given.scale}
            elif job.name == "`push`":
                self.hub.repos.pop(repo, None)
                self.hub.blobs.clear()  # or it would be spared the upload
            os.sync()
            program = self.with_torch if job.name.startswith("`make_loaders`") else self.core
            done = program.ask(words=[word.format(**fields) for word in job.words.split()])
        return Cost(done["seconds"], max(LEAST_MB, done["megabytes"]))


def _link_or_copy(source: str, copy: str) -> None:
    """Some other files are changed in place."""
    (os.link if source.endswith((".mp4", ".parquet")) else shutil.copy2)(source, copy)


def row_of(job: Job, usual: Cost, more: Cost, longer: Cost) -> Row:
    growths = (max(large) / small for small, *large in zip(usual, more, longer, strict=True))
    checks = (ratio(growth, "≤", MOST_GROWTH) for growth in growths)
    return Row(job.name, str(usual), *checks, beside=f"more {more}; longer {longer}")


def run(options: Options) -> Iterator[Row]:
    usual, repeats = (Size(10, 60), 1) if options.quick else (Size(30, 300), 3)
    sizes = usual, usual._replace(episodes=10 * usual.episodes), usual._replace(rows=10 * usual.rows)
    pictures = footage.load(options.video, 60)
    inputs = [Input(size, usual, pictures, options.scratch / str(number)) for number, size in enumerate(sizes)]
    whole = run_to_end(RECORDER, "info", inputs[0].source)
    yield Row("`info` with its start-up: CPU, memory", str(Cost(whole.cpu_s, whole.megabytes)))
    with Runner(options.scratch) as runner:
        for job in JOBS:
            _with_imports, *net = (runner.cost(job, inputs[0]) for _ in range(1 + repeats))
            larger = [runner.cost(job, each) for each in inputs[1:]]
            yield row_of(job, Cost._make(map(median, zip(*net, strict=True))), *larger)
            if job.kept:
                for each in inputs:
                    each.keep_result()
