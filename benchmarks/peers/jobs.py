"""Runs a command or a documented Python call for each request, in a fork that has no imports left to do."""

import multiprocessing
import os
import re
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from benchmarks.peers.features import FPS, JOINTS, TASK, VECTORS, camera_names, features, video_keys
from benchmarks.peers.protocol import cpu_seconds, peak_megabytes, serve


def command(*words: str) -> None:
    from recorder.apps.main import main

    sys.argv[1:] = words
    try:
        main()
    except SystemExit as end:
        if end.code:
            raise RuntimeError(f"recorder {' '.join(words)}: {end.code}") from None


def review(root: str) -> None:
    """Until it has answered what the first screen asks."""
    from tests.support.review import fetch

    reading, writing = os.pipe()
    sys.stdout = os.fdopen(writing, "w")
    threading.Thread(target=command, args=("review", root, "--port", "0"), daemon=True).start()
    link = re.search(r"http\S+", os.fdopen(reading).readline())[0]
    first = "episodes/" + fetch(link, "/api/episodes").json["rows"][0]["id"]
    for path in ("state", "overview", first, f"{first}/timeline", f"{first}/thumbnail"):
        if (answer := fetch(link, f"/api/{path}")).status != 200:
            raise RuntimeError(f"{path}: {answer.body}")


def recover(root: str) -> None:
    """The command's work, without starting a second process for it."""
    from recorder import Dataset
    from tests.support.journals import build

    build(Path(root))
    if not Dataset(root).kept:
        raise RuntimeError("Nothing was recovered.")


def read(root: str) -> None:
    """Every column, and the pictures of every tenth episode."""
    from recorder import Dataset

    with Dataset(root) as dataset:
        for episode in dataset.kept:
            episode.columns()
            if episode.index % 10 == 0:
                sum(1 for _ in episode.frames(camera_names()[0]))


def write(root: str, episodes: str, rows: str) -> None:
    import numpy as np

    from recorder import DatasetWriter

    random, picture = np.random.default_rng(0), np.zeros((48, 64, 3), np.uint8)
    with DatasetWriter.create(root, FPS, features(1, (64, 48)), TASK) as writer:
        for _ in range(int(episodes)):
            for joints in random.standard_normal((int(rows), JOINTS)):
                writer.add_frame({video_keys()[0]: picture} | dict.fromkeys(VECTORS, joints))
            writer.save_episode()


def sample(root: str) -> None:
    from recorder.training import Mixture

    samples = Mixture(root, image_size=64).train
    for number in range(0, len(samples), 100):
        samples[number]


def load(root: str, output: str) -> None:
    """As far as a training script's first step."""
    from recorder.training import Normaliser, make_loaders

    loaders = make_loaders(root, batch_size=32, num_workers=0, augment=True, image_size=64)
    next(iter(loaders.train))
    loaders.normaliser.save(output)
    Normaliser.load(output)


CALLS = {call.__name__: call for call in (command, review, recover, read, write, sample, load)}


def measured(call: str, *arguments: str) -> tuple[dict[str, float], list[str]]:
    before, used, began = peak_megabytes(os.getpid()), cpu_seconds(), time.perf_counter()
    CALLS[call](*arguments)
    cost = {"seconds": time.perf_counter() - began, "cpu_s": cpu_seconds() - used}
    return cost | {"megabytes": peak_megabytes(os.getpid()) - before}, list(sys.modules)


def forked(words: list[str]) -> dict[str, float]:
    """What the job imported is then imported here, so a job's second run is net of imports."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        cost, modules = pool.submit(measured, *words).result()
    for name in modules:
        with suppress(ImportError):  # some are aliases that a library made up
            import_module(name)
    return cost


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command sets it, which must come before NumPy
    serve(forked)
