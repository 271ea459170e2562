"""Training samples at random, beside `LeRobotDataset`, and what 2,000 episodes cost in memory and files."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage
from benchmarks.datasets import ROWS, SMALL, one_take, repeated, with_shared_files
from benchmarks.peers.features import SIZE
from benchmarks.processes import LEROBOT, peak, peer
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import Options
from recorder import Dataset, export_dataset

DECODERS = ("torchcodec", "pyav")
SIZES = ((448, 448), (224, 224), SIZE)
WARM_UP = 30
EXPORTS = {"": {}, ", only keyframes": {"g": 1}}


def beside_lerobot(take: Dataset, options: Options) -> Iterator[Row]:
    episodes, count = (10, 20) if options.quick else (50, 80)
    with peer("loader", component=LEROBOT) as ours, peer("loader", component=LEROBOT) as theirs:
        with peer("editing", "lerobot", component=LEROBOT) as converter:
            own = repeated(take, options.scratch / "own", episodes)
            shared = with_shared_files(take, options.scratch / "shared", episodes, converter)
        for size in SIZES:
            request, name = {"size": size[::-1], "warm_up": WARM_UP, "count": count}, "{}x{}".format(*size)
            originals = []
            for files, root in (("a file each", own), ("shared files", shared)):
                rate = ours.ask(reader="ours", root=root, **request)["rate"]
                best, decoder = max((theirs.ask(reader=each, root=root, **request)["rate"], each) for each in DECODERS)
                originals.append(best)
                what, more = f"Samples per CPU second: {name}, {files}", ratio(rate / best, "≥", 3, "more")
                yield Row(what, f"{rate:.0f}", more, beside=f"LeRobot with {decoder} {best:.0f}")
            for number, (how, encoding) in enumerate(EXPORTS.items() if size != SIZE else ()):
                folder = options.scratch / f"{name}-{number}"
                export_dataset(take.root, folder, resize=size, encoder_options=encoding)
                root = repeated(small := Dataset(folder), folder.with_suffix(".repeated"), episodes)
                rate = ours.ask(reader="ours", root=root, **request)["rate"]
                yield Row(
                    f"Exported at {name}{how}: samples per CPU second",
                    f"{rate:.0f}, from {video_bytes(small) / video_bytes(take):.1f}x the bytes",
                    ratio(rate / max(originals), "≥", 10, "more"),
                    beside=f"LeRobot on the original {max(originals):.0f}",
                )


def video_bytes(take: Dataset) -> int:
    return sum(path.stat().st_size for path in take.root.glob("videos/*/*/*.mp4"))


def at_scale(take: Dataset, episodes: int, scratch: Path) -> Row:
    root = repeated(take, scratch / str(episodes), episodes)
    with peer("loader") as program, program.watched(0.1) as usage:
        done = program.ask(reader="ours without torch", root=root, size=SMALL[::-1], warm_up=0, count=2000)
    most = peak(usage)
    return Row(
        f"{episodes:,} episodes: memory; open files; CPU to open",
        f"{most.megabytes:.0f} MB; {most.files}; {done['opening_s']:.1f} s",
        limit(most.megabytes, "≤", 300, "{} MB"),
        limit(most.files, "≤", 64),
    )


def run(options: Options) -> Iterator[Row]:
    pictures = footage.load(options.video, ROWS)
    yield from beside_lerobot(one_take(options.scratch / "take", pictures, ROWS), options)
    small = one_take(options.scratch / "small", pictures, ROWS, SMALL)
    yield at_scale(small, 200 if options.quick else 2000, options.scratch)
