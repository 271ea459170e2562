"""Encoding beside LeRobot 0.7.1's own tools, and the `compact` encoder beside its default."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa

from benchmarks import footage
from benchmarks.datasets import ROWS, one_take, repeated
from benchmarks.peers.features import FPS, SIZE
from benchmarks.processes import LEROBOT, BenchmarkError, Program, peer
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import Options
from recorder import Dataset
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export import exporter
from recorder.media.encode import VideoSpec
from recorder.media.stills import as_stills
from recorder.media.transcode import COMPACT, write_video
from recorder.meta.format.info import read_info
from recorder.meta.format.schema import Encoder
from recorder.meta.ledger.records import new_id

EPISODES = 2
LEROBOTS_DEFAULT = "libsvtav1"  # our settings for this encoder are LeRobot's: preset 12, CRF 30 and GOP 2


def seconds(program: Program, source: Path, **request: Any) -> float:
    os.sync()
    done = program.ask(source=source, output=(output := source.with_name("output")), **request)
    written = [read_info(path.parents[1]) for path in output.rglob("meta/info.json")]
    if sum(info.total_frames for info in written) != read_info(source).total_frames or written[0].stills:
        raise BenchmarkError(f"The result of {request['job']} has the wrong number of frames, or has images.")
    shutil.rmtree(output)
    return float(done["seconds"])


def with_stills(take: Dataset, root: Path, episodes: int) -> Path:
    export = exporter.Export([take], [EpisodeCopy.of(take[0], id=new_id()) for _ in range(episodes)], "v3.0")
    for key in take.cameras:
        pngs = [cv2.imencode(".png", rgb[..., ::-1])[1].tobytes() for rgb in take[0].frames(key)]
        for copy in export.copies:
            copy.columns[key] = as_stills(pa.chunked_array([pngs]))
    stills = {key: take.features[key].model_copy(update={"dtype": "image", "info": None}) for key in take.cameras}
    exporter.write(export, root, print, target=exporter.checked_target(export, print).with_columns(stills))
    return root


def beside_lerobot(pictures: Sequence[footage.Picture], scratch: Path) -> Iterator[Row]:
    def take(rows: int) -> Dataset:
        return one_take(scratch / f"take {rows}", pictures, rows)

    rows, short = len(pictures), take(2)
    jobs = (
        ("Encode again", "encode", "libx264", repeated, take(rows)),
        ("Images to video", "to_video", None, with_stills, take(rows // 2)),
    )
    with peer("frames", "ours") as ours, peer("frames", "lerobot", component=LEROBOT) as lerobot:
        for what, job, our_default, make, episode in jobs:
            warm_up, source = make(short, scratch / f"{job} warm-up", 1), make(episode, scratch / job, EPISODES)
            for program in (ours, lerobot):
                seconds(program, warm_up, job=job, encoder=LEROBOTS_DEFAULT)
            theirs = seconds(lerobot, source, job=job)
            for how, encoder in (("both with LeRobot's", LEROBOTS_DEFAULT), ("each with its default", our_default)):
                took = seconds(ours, source, job=job, encoder=encoder)
                yield Row(
                    f"{what}: {EPISODES} episodes of {len(episode[0])} rows, {how} encoder",
                    f"{took:.2f} s",
                    ratio(theirs / took, "≥", 2, "faster"),
                    beside=f"LeRobot {theirs:.2f} s",
                )


def compact(pictures: Sequence[footage.Picture], noise: float, scratch: Path) -> Row:
    random, found = np.random.default_rng(0), []
    noisy = [(each + random.normal(0, noise, each.shape)).round().clip(0, 255).astype(np.uint8) for each in pictures]
    for encoder in (COMPACT, Encoder(codec=LEROBOTS_DEFAULT)):
        began = time.process_time()
        write_video(noisy, len(noisy), path := scratch / "clip.mp4", VideoSpec.of(SIZE, FPS, encoder), threads=1)
        cpu_ms = 1000 * (time.process_time() - began) / len(noisy)
        found.append((path.stat().st_size / len(noisy) / 1000, footage.psnr(path, noisy), cpu_ms))
    ours, theirs = ("{:.1f} kB; {:.1f} dB; {:.0f} ms".format(*each) for each in found)
    checks = (
        ratio(found[1][0] / found[0][0], "≥", 2, "smaller"),
        limit(found[1][1] - found[0][1], "≤", 0.5, "{:g} dB less"),
    )
    what = f"`compact`, noise of {noise:g} levels: size, PSNR and CPU of a frame"
    return Row(what, ours, *checks, beside=f"LeRobot's default {theirs}")


def run(options: Options) -> Iterator[Row]:
    pictures = footage.load(options.video, 8 if options.quick else ROWS)
    for noise in (0, 5):
        yield compact(pictures, noise, options.scratch)
    yield from beside_lerobot(pictures, options.scratch)
