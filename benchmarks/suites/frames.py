"""Splitting and encoding beside LeRobot 0.7.1's own tools, and the `compact` encoder beside its default."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
import pyarrow as pa

from benchmarks import footage
from benchmarks.datasets import ROWS, between_keyframes, one_take, repeated, with_shared_files
from benchmarks.peers.features import FPS, SIZE
from benchmarks.processes import LEROBOT, BenchmarkError, Program, peer
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import Options
from benchmarks.suites.edit import SLOW_S
from recorder import Dataset
from recorder.dataset.compose.episode_copy import EpisodeCopy
from recorder.dataset.export import exporter
from recorder.dataset.export.frame_options import FrameOptions
from recorder.dataset.export.held_out import assigned
from recorder.media.encode import VideoSpec
from recorder.media.stills import as_stills
from recorder.media.transcode import COMPACT, write_video
from recorder.meta.format.info import read_info
from recorder.meta.format.schema import Encoder
from recorder.meta.ledger.records import new_id

LEROBOTS_DEFAULT = "libsvtav1"  # our settings for this encoder are LeRobot's: preset 12, CRF 30 and GOP 2
TEST_SHARE = 0.2


def seconds(program: Program, source: Path, **request: Any) -> float:
    os.sync()
    done = program.ask(source=source, output=(output := source.with_name("output")), **request)
    written = [read_info(path.parents[1]) for path in output.rglob("meta/info.json")]
    if sum(info.total_frames for info in written) != read_info(source).total_frames or written[0].stills:
        raise BenchmarkError(f"The result of {request['job']} has the wrong number of frames, or has images.")
    shutil.rmtree(output)
    return float(done["seconds"])


def compare(what: str, target: int, programs: Sequence[Program], repeats: int, source: Path, **request: Any) -> Row:
    rounds: list[list[float]] = []
    while len(rounds) < repeats and not (rounds and rounds[-1][-1] > SLOW_S):
        rounds.append([seconds(program, source, **request) for program in programs])
    ours, theirs = map(median, zip(*rounds, strict=True))
    what = what.format(f"{read_info(source).total_episodes} episodes")
    return Row(what, f"{ours:.2f} s", ratio(theirs / ours, "≥", target, "faster"), beside=f"LeRobot {theirs:.2f} s")


def our_sides(root: Path) -> dict[str, list[int]]:
    """LeRobot is asked for the same episodes that we draw."""
    sides = assigned([EpisodeCopy.of(each) for each in Dataset(root)], FrameOptions(split={"test": TEST_SHARE}))
    return {name: [copy.episode.index for copy in copies] for name, copies in sides.items()}


def with_stills(take: Dataset, root: Path, episodes: int) -> Path:
    export = exporter.Export([take], [EpisodeCopy.of(take[0], id=new_id()) for _ in range(episodes)], "v3.0")
    for key in take.cameras:
        pngs = [cv2.imencode(".png", rgb[..., ::-1])[1].tobytes() for rgb in take[0].frames(key)]
        for copy in export.copies:
            copy.columns[key] = as_stills(pa.chunked_array([pngs]))
    stills = {key: take.features[key].model_copy(update={"dtype": "image", "info": None}) for key in take.cameras}
    exporter.write(export, root, print, target=exporter.checked_target(export, print).with_columns(stills))
    return root


def beside_lerobot(take: Dataset, many: int, few: int, repeats: int, scratch: Path) -> Iterator[Row]:
    with peer("editing", "lerobot", component=LEROBOT) as converter:
        shared = with_shared_files(take, scratch / "shared", many, converter)
        uneven = between_keyframes(shared, scratch / "uneven", converter)
    with peer("frames", "ours") as ours, peer("frames", "lerobot", component=LEROBOT) as lerobot:
        both = ours, lerobot
        for files, target, source in (
            ("a file each", 2, repeated(take, scratch / "own", many)),
            ("shared files", 2, shared),  # LeRobot copies packets too, if episodes start at keyframes
            ("shared files, between keyframes", 10, uneven),
        ):
            request = {"job": "split", "share": TEST_SHARE, "sides": our_sides(source)}
            yield compare(f"Split: {{}}, {files}", target, both, repeats, source, **request)
        videos, stills = repeated(take, scratch / "videos", few), with_stills(take, scratch / "stills", few)
        for what, source, job, encoder in (
            ("Encode again: {}, both with LeRobot's encoder", videos, "encode", LEROBOTS_DEFAULT),
            ("Encode again: {}, each with its default encoder", videos, "encode", "libx264"),
            ("Images to video: {}, both with LeRobot's encoder", stills, "to_video", LEROBOTS_DEFAULT),
            ("Images to video: {}, each with its default encoder", stills, "to_video", None),
        ):
            yield compare(what, 2, both, repeats, source, job=job, encoder=encoder)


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
    rows, many, few, repeats = (16, 5, 2, 1) if options.quick else (ROWS, 50, 4, 3)
    pictures = footage.load(options.video, rows)
    for noise in (0, 5):
        yield compact(pictures, noise, options.scratch)
    yield from beside_lerobot(one_take(options.scratch / "take", pictures, rows), many, few, repeats, options.scratch)
