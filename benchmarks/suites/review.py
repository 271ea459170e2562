"""`recorder review` in headless Chromium: the first screen of few and of many episodes, their grid, and scrubbing."""

import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import Browser

from benchmarks import footage
from benchmarks.datasets import one_take, repeated
from benchmarks.peers.features import FPS, JOINTS, TASK, VECTORS, features, video_keys
from benchmarks.rows import Row, limit, ratio
from benchmarks.suites import Options
from recorder import Dataset, DatasetWriter
from recorder.meta.format.info import INFO, read_info
from tests.support.browser import chromium, page_at
from tests.support.review import reviewing

REPEATS = 3
DRAG_S = 3
MOST_GROWTH = 2
SLOWEST_REDRAW_MS = 34  # one missed refresh of a 60 Hz screen
FEWEST_PICTURES = 15  # a second

WAIT_FOR_SCREEN = """async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const inView = (node) => node.getBoundingClientRect().top < innerHeight;
  const isDrawn = () => all(".track canvas").length && all("video").every((video) => video.readyState > 1)
    && all(".row img").length && all(".row img").filter(inView).every((image) => image.naturalWidth);
  while (!isDrawn()) await new Promise(requestAnimationFrame);
}"""
WAIT_FOR_GRID = """async () => {
  const inView = () => [...document.querySelectorAll(".ends img")]
    .filter((node) => node.getBoundingClientRect().top < innerHeight);
  while (!inView().length || !inView().every((image) => image.naturalWidth)) await new Promise(requestAnimationFrame);
}"""
DRAG = """async (seconds) => {
  const scrubber = document.getElementById("scrubber"), box = scrubber.getBoundingClientRect();
  const shown = [...document.querySelectorAll("video")].map((video, n) => {
    const count = () => { shown[n] += 1; video.requestVideoFrameCallback(count); };
    video.requestVideoFrameCallback(count);
    return 0;
  });
  const times = [await new Promise(requestAnimationFrame)];
  for (let share = 0; share < 1; share = (times.at(-1) - times[0]) / 1000 / seconds) {
    scrubber.dispatchEvent(new PointerEvent("pointermove", { clientX: box.left + share * box.width }));
    times.push(await new Promise(requestAnimationFrame));
  }
  return [times, Math.min(...shown)];
}"""


def long_take(short: Dataset, root: Path, repeats: int) -> Dataset:
    """Its videos are the short take's, looped without encoding, which would take minutes."""
    joints = np.random.default_rng(0).standard_normal((repeats * len(short[0]), JOINTS)).cumsum(0)
    with DatasetWriter.create(root, FPS, features(cameras=0), TASK, format="v2.1") as writer:
        for values in joints:
            writer.add_frame(dict.fromkeys(VECTORS, values))
        writer.save_episode()
    info = read_info(root)
    info.features |= short.info.videos
    (root / INFO).write_text(info.model_dump_json())
    looped = root / "looped.mp4"
    with av.open(short.root / short[0].entry.videos[video_keys()[0]].path) as source, av.open(looped, "w") as video:
        stream = video.add_stream_from_template(source.streams.video[0], opaque=True)
        for repeat in range(repeats):
            source.seek(0)
            for packet in (packet for packet in source.demux() if packet.size):
                later = round(repeat * short[0].seconds / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + later, packet.dts + later, stream
                video.mux(packet)
    long = Dataset(root)
    for clip in long[0].entry.videos.values():
        (root / clip.path).parent.mkdir(parents=True)
        (root / clip.path).hardlink_to(looped)
    return long


def first_screen(browser: Browser, root: Path, is_grid: bool = False) -> tuple[float, float]:
    """Seconds from opening the link, and from the command. Server and browser both start with nothing cached."""
    with page_at(browser, "about:blank") as page:
        began = time.perf_counter()
        with reviewing(root) as link:
            listening = time.perf_counter()
            page.goto(link + "#/grid" * is_grid)
            page.evaluate(WAIT_FOR_GRID if is_grid else WAIT_FOR_SCREEN)
            return time.perf_counter() - listening, time.perf_counter() - began


def first_screens(browser: Browser, roots: dict[int, Path]) -> Iterator[Row]:
    rounds = [[first_screen(browser, root) for root in roots.values()] for _ in range(REPEATS)]
    few, many = roots
    for since, (base, ours) in zip(("link", "command"), np.median(rounds, axis=0).T, strict=True):
        what, growth = f"First screen of {many:,} episodes, from the {since}", ratio(ours / base, "≤", MOST_GROWTH)
        yield Row(what, f"{ours:.2f} s", growth, beside=f"of {few} {base:.2f} s")


def first_grids(browser: Browser, roots: dict[int, Path]) -> Row:
    rounds = [[first_screen(browser, root, is_grid=True)[0] for root in roots.values()] for _ in range(REPEATS)]
    (few, many), (base, ours) = roots, np.median(rounds, axis=0)
    what, growth = f"First screen of the grid of {many:,} episodes", ratio(ours / base, "≤", MOST_GROWTH)
    return Row(what, f"{ours:.2f} s", growth, beside=f"of {few} {base:.2f} s")


def scrubbing(browser: Browser, long: Dataset) -> Row:
    with reviewing(long.root) as link, page_at(browser, link) as page:
        page.evaluate(WAIT_FOR_SCREEN)
        page.hover("#scrubber")
        page.mouse.down()
        times, pictures = page.evaluate(DRAG, DRAG_S)
    redraw_ms, rate = float(np.percentile(np.diff(times), 95)), pictures / DRAG_S
    return Row(
        f"Scrubbing {long[0].seconds / 60:g} min: redraw; pictures a second",
        f"{redraw_ms:.0f} ms; {rate:.0f}",
        limit(redraw_ms, "≤", SLOWEST_REDRAW_MS, "{} ms"),
        limit(rate, "≥", FEWEST_PICTURES),
    )


def run(options: Options) -> Iterator[Row]:
    scratch = options.scratch
    short = one_take(scratch / "take", footage.load(options.video, FPS), FPS)
    counts = (20, 200 if options.quick else 2000)
    roots = {count: repeated(short, scratch / str(count), count) for count in counts}
    long = long_take(short, scratch / "long", 60 if options.quick else 15 * 60)
    with chromium() as browser:
        yield from first_screens(browser, roots)
        yield first_grids(browser, roots)
        yield scrubbing(browser, long)
