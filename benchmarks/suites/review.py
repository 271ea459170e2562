"""`recorder review` in headless Chromium: the first screen of few and of many episodes, and scrubbing a long one."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import av
import numpy as np
from playwright.sync_api import Browser

from benchmarks import footage
from benchmarks.peers.features import FEATURES, FPS, JOINTS, TASK, VECTORS, VIDEOS
from benchmarks.report import Table, at_least, at_most
from benchmarks.suites import Options
from benchmarks.suites.edit import one_take, repeated
from recorder import Dataset, DatasetWriter
from recorder.meta.info import INFO, read_info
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
    with DatasetWriter.create(root, FPS, {key: FEATURES[key] for key in VECTORS}, TASK, format="v2.1") as writer:
        for values in joints:
            writer.add_frame(dict.fromkeys(VECTORS, values))
        writer.save_episode()
    info = read_info(root)
    info.features |= short.info.videos
    (root / INFO).write_text(info.model_dump_json())
    looped = root / "looped.mp4"
    with av.open(short.root / short[0].entry.videos[VIDEOS[0]].path) as source, av.open(looped, "w") as video:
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


def first_screen(browser: Browser, root: Path) -> tuple[float, float]:
    """Seconds until the link is printed, and from opening it. Server and browser both start with nothing cached."""
    with page_at(browser, "about:blank") as page:
        began = time.perf_counter()
        with reviewing(root) as link:
            listening = time.perf_counter()
            page.goto(link)
            page.evaluate(WAIT_FOR_SCREEN)
            return listening - began, time.perf_counter() - listening


def first_screens(browser: Browser, roots: dict[int, Path]) -> Table:
    table = Table(
        f"The first screen: the list, its thumbnails, and the first episode's {len(VIDEOS)} cameras of 640x480 and "
        f"charts. No episode has stored measures, as if another tool wrote them. Medians of {REPEATS}.",
        ["Episodes", "From the link", f"Growth (≤ {MOST_GROWTH}x)", "From the command", f"Growth (≤ {MOST_GROWTH}x)"],
    )
    rounds = [{count: first_screen(browser, root) for count, root in roots.items()} for _ in range(REPEATS)]
    first = None
    for count in roots:
        page_s, whole_s = median(each[count][1] for each in rounds), median(sum(each[count]) for each in rounds)
        first = first or (page_s, whole_s)
        growth = at_most(page_s / first[0], MOST_GROWTH), at_most(whole_s / first[1], MOST_GROWTH)
        table.add(count, f"{page_s:.2f} s", growth[0], f"{whole_s:.2f} s", growth[1])
    return table


def scrubbing(browser: Browser, long: Dataset) -> Table:
    with reviewing(long.root) as link, page_at(browser, link) as page:
        page.evaluate(WAIT_FOR_SCREEN)
        page.hover("#scrubber")
        page.mouse.down()
        times, pictures = page.evaluate(DRAG, DRAG_S)
    table = Table(
        f"Dragging across a whole episode in {DRAG_S} s, with {len(VIDEOS)} cameras of 640x480 and {2 * JOINTS} lines.",
        ["Episode", f"Redraw, 95th percentile (≤ {SLOWEST_REDRAW_MS} ms)", f"Pictures a second (≥ {FEWEST_PICTURES})"],
    )
    redraw = at_most(float(np.percentile(np.diff(times), 95)), SLOWEST_REDRAW_MS, "{:.0f} ms")
    table.add(f"{long[0].seconds / 60:g} minutes", redraw, at_least(pictures / DRAG_S, FEWEST_PICTURES, "{:.0f}"))
    return table


def run(options: Options) -> Iterator[Table]:
    scratch = options.scratch
    short = one_take(scratch / "take", footage.load(options.video, FPS), FPS)
    counts = (20, 200 if options.quick else 2000)
    roots = {count: repeated(short, scratch / str(count), count, "v3.0") for count in counts}
    long = long_take(short, scratch / "long", 60 if options.quick else 15 * 60)
    with chromium() as browser:
        yield first_screens(browser, roots)
        yield scrubbing(browser, long)
