"""Whole commands on 20,000 episodes, in each format."""

import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from os import WNOHANG, environ, wait4
from pathlib import Path
from subprocess import STDOUT
from typing import NamedTuple

import psutil

from benchmarks.peers.protocol import peak_megabytes
from benchmarks.processes import BenchmarkError, run_to_end
from benchmarks.rows import Row, attempt, limit
from benchmarks.suites import Options
from recorder.meta.format.info import read_info
from tests.support.command import RECORDER
from tests.support.components import PROJECT

FORMATS = ("v3.0", "v2.1")
EPISODES = 20_000
MOST_MEGABYTES = 300


class Cost(NamedTuple):
    cpu_s: float
    elapsed_s: float
    megabytes: float  # at the peak: what is resident in the command, and what each of its workers adds

    def row(self, what: str, beside: str = "") -> Row:
        ours = f"{self.cpu_s:.1f} s; {self.elapsed_s:.1f} s; {self.megabytes:.0f} MB"
        memory = limit(self.megabytes, "<", MOST_MEGABYTES, "{} MB")
        return Row(f"{what}: CPU; elapsed; memory", ours, memory, beside=beside)


def cost_of(*command: object, env: Mapping[str, str] = {}) -> Cost:
    words, megabytes, began = list(map(str, command)), 0.0, time.monotonic()
    with (
        tempfile.TemporaryFile("w+") as output,
        psutil.Popen(words, stdout=output, stderr=STDOUT, cwd=PROJECT, env=environ | env) as process,
    ):
        while not (ended := wait4(process.pid, WNOHANG))[0]:
            with suppress(psutil.NoSuchProcess):
                workers = sum(child.memory_full_info().uss for child in process.children(recursive=True))
                megabytes = max(megabytes, peak_megabytes(process.pid), (process.memory_info().rss + workers) / 1e6)
            time.sleep(0.1)
        _, status, usage = ended
        if status:
            output.seek(0)
            raise BenchmarkError(f"{words} failed:\n{output.read()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - began, megabytes)


def open_loader(root: Path, what: str) -> Row:
    cost = cost_of(sys.executable, "-c", "import sys, recorder.training as t; t.Mixture(sys.argv[1]).train[0]", root)
    return Row(f"{what}: CPU; memory", f"{cost.cpu_s:.1f} s; {cost.megabytes:.0f} MB")


def check(root: Path, what: str, cache: Path) -> Row:
    return cost_of(RECORDER, "check", root, env={"RECORDER_CACHE": str(cache)}).row(what)


def discard(root: Path, what: str) -> Row:
    before = read_info(root).total_episodes
    cost = cost_of(RECORDER, "discard", root, 0)
    if read_info(root).total_episodes != before - 1:
        raise BenchmarkError(f"{root} has the wrong number of episodes after the discard.")
    return cost.row(what)


def run(options: Options) -> Iterator[Row]:
    episodes = EPISODES // 100 if options.quick else EPISODES
    roots = {version: options.scratch / version for version in FORMATS}
    with ThreadPoolExecutor() as pool:
        command = sys.executable, "-m", "benchmarks.large_dataset"
        list(pool.map(lambda version: run_to_end(*command, roots[version], version, episodes), FORMATS))
    for version, root in roots.items():
        of = f"{episodes:,} episodes, {version}"
        yield attempt(what := f"Open the loader on {of}", open_loader, root, what)
        for what in (f"A first `check` of {of}", f"A second `check` of {of}"):
            yield attempt(what, check, root, what, options.scratch / "cache")
        yield attempt(what := f"Discard the first of {of}", discard, root, what)  # last, as it changes the dataset
