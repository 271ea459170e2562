"""What keeping the raw messages costs a recording, and how fast a dataset is rebuilt from them."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, median

from benchmarks import footage
from benchmarks.computed import START_NS, store_take
from benchmarks.processes import BenchmarkError
from benchmarks.rows import Row, limit, ratio
from benchmarks.scenes import WARM_UP_S, Scene, Stage
from benchmarks.suites import MOST_GROWTH, Options
from recorder import Dataset
from recorder.builder.rebuild.run import rebuild
from recorder.capture.streams.receiver import Receiver
from recorder.meta.profile.profile import Profile
from recorder.sources.clocks import SECOND

ROUNDS = 3


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def cpu_ms(stage: Stage, raw: str, seconds: float) -> float:
    with stage.rig() as rig:
        rig.settings["raw"] = raw
        with rig.record(root := stage.new_root()) as program:
            program.next("ready")
            rig.take(program, WARM_UP_S)
            return stage.cost_of_take(rig, program, root, seconds).cpu_ms


def computed_take(stage: Stage, seconds: int) -> tuple[Path, Profile]:
    with stage.rig() as rig:
        receiver = Receiver(profile := Profile.model_validate(rig.settings), print)
        sent = rig.computed(START_NS - SECOND, seconds + 1.1)
        heard = [message for at, source, frame in sent if (message := receiver.receive(source, [frame], at))]
    store_take(receiver, heard, seconds, root := stage.new_root())
    if (rows := len(Dataset(root).kept[0])) != seconds * profile.fps:
        raise BenchmarkError(f"The computed take of {seconds} s has {rows} rows.")
    return root, profile


def variants(profile: Profile) -> dict[str, Profile]:
    late = {name: dict(camera) | {"latency_s": 0.1} for name, camera in profile.cameras.items()}
    part = {"source": "arm", "field": "q.0:7", "size": 7}
    return {
        "another latency": profile.changed(cameras=late),
        "another field": profile.changed(features=profile.features | {"observation.left": {"parts": {"arm": part}}}),
    }


def rebuild_seconds(root: Path, profile: Profile, output: Path) -> float:
    times = []
    for _ in range(ROUNDS):
        began, dataset = time.monotonic(), Dataset(root)
        rebuild(dataset, profile, output, [dataset[-1]])
        times.append(time.monotonic() - began)
        shutil.rmtree(output)
    return median(times)


def run(options: Options) -> Iterator[Row]:
    stage, seconds = Stage.of(Scene("Plain"), footage.load(options.video, 60), options.scratch), options.take_s
    first, *middle, last = (cpu_ms(stage, raw, seconds) for raw in ("none", "signals", "signals", "none"))
    without, kept = mean([first, last]), mean(middle)  # so that drift cancels
    yield Row(
        "Raw files: CPU per image", f"{kept:.2f} ms", ratio(kept / without, "≤", 1.05), beside=f"none {without:.2f} ms"
    )

    short: dict[str, float] = {}
    for length_s in (seconds, 10 * seconds):
        root, profile = computed_take(stage, length_s)
        if not short:
            raw_bytes = Dataset(root)[-1].raw.stat().st_size
            share = raw_bytes / (size_of(root) - size_of(root / "raw"))
            yield Row(
                "Raw files: size",
                f"{raw_bytes / length_s / 1e3:.0f} kB a second, {share:.1%} more",
                limit(share, "≤", 0.15, "{:.0%}"),
            )
        for name, changed in variants(profile).items():
            took = rebuild_seconds(root, changed, options.scratch / "rebuilt")
            checks = [ratio(length_s / took, "≥", 100, "real time")]
            checks += [ratio(took / short[name], "≤", MOST_GROWTH)] if name in short else []
            short.setdefault(name, took)
            yield Row(f"Rebuilding {length_s} s with {name}", f"{took:.2f} s", *checks)
