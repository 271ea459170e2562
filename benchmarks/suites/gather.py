"""`merge --into` beside a whole merge, and at five times the size."""

import os
import shutil
from collections.abc import Iterator
from statistics import median

from benchmarks import footage
from benchmarks.datasets import ROWS, one_take, repeated
from benchmarks.processes import BenchmarkError, peer
from benchmarks.rows import Row, ratio
from benchmarks.suites import Options
from recorder.meta.format.info import read_info


def run(options: Options) -> Iterator[Row]:
    rows, usual, new, repeats = (15, 4, 2, 1) if options.quick else (ROWS, 100, 10, 3)
    take = one_take(options.scratch / "take", footage.load(options.video, rows), rows)
    with peer("jobs") as program:

        def seconds(*words: object) -> float:
            os.sync()
            return float(program.ask(words=["command", "merge", *map(str, words)])["seconds"])

        for episodes in (usual, 5 * usual):
            folder = options.scratch / str(episodes)
            stations, gathered, adding = [repeated(take, folder / "old", episodes)], folder / "all", []
            seconds(*stations, "--into", gathered, "--link")
            for seed in range(1, repeats + 1):
                stations.append(repeated(take, folder / str(seed), new, seed=seed))
                adding.append(seconds(*stations, "--into", gathered))
            if read_info(gathered).total_episodes != episodes + repeats * new:
                raise BenchmarkError("The gathered dataset has the wrong number of episodes.")
            idle, whole = seconds(*stations, "--into", gathered), seconds(*stations, "--output", folder / "whole")
            ours = f"{median(adding):.2f} s; {idle:.2f} s with nothing new"
            faster = ratio(whole / median(adding), "≥", 2, "faster")
            yield Row(f"Add {new} episodes to {episodes}", ours, faster, beside=f"a whole merge {whole:.2f} s")
            shutil.rmtree(folder)
