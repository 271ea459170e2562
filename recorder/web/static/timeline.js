// Lanes are drawn once. Scrubbing moves only the cursor that lies over them all.
import { canvasOf, rangeOf } from "./chart.js";
import { $, clamp, clock, el, percent } from "./dom.js";

const TICKS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

function lane(kind, name, detail, ...content) {
  const label = el("div.label", { title: name }, el("p", null, name), detail && el("p.dim", null, detail));
  return el(`div.lane.${kind}`, null, label, el("div.track", null, ...content));
}

function chart(series, frames) {
  const node = lane("chart", series.name.replaceAll("_", " "), rangeOf(series), canvasOf(series, frames));
  node.firstChild.title = [series.name, ...new Set(series.lines.map((line) => line.name))].join("\n");
  return node;
}

function span(start, end, frames, text) {
  const style = { left: percent(start, frames), width: percent(end - start, frames) };
  return el("div.span", { style }, text && el("span", null, text));
}

function ruler({ frames, fps }) {
  const seconds = frames / fps;
  const every = TICKS_S.find((step) => seconds / step <= (innerWidth < 900 ? 5 : 10)) ?? seconds / 4;
  const ticks = [];
  for (let at = 0; at < seconds * 0.93; at += every) {
    ticks.push(el("span.tick", { style: { left: percent(at, seconds) } }, clock(at, every < 1 ? 1 : 0)));
  }
  return lane("ruler", "", null, ticks);
}

export function draw(episode, series) {
  const { frames } = episode;
  const marks = (kind, name, runs) => lane(kind, name, null, runs.map(([start, end]) => span(start, end, frames)));
  const lanes = [
    ruler(episode),
    lane("subtasks", "subtasks", null),
    series?.progress && chart(series.progress, frames),
    series?.interventions.length && marks("interventions", "interventions", series.interventions),
    ...Object.entries(series?.stale ?? {}).map(([stream, runs]) => marks("stale", `stale: ${stream}`, runs)),
    ...(series?.charts ?? []).map((each) => chart(each, frames)),
    series?.charts.length && el("p.legend", null, el("i.state"), "state", el("i.action"), "action"),
  ];
  $("lanes").replaceChildren(...lanes.filter(Boolean));
  drawSubtasks(episode);
}

export function drawSubtasks({ subtasks, frames }) {
  const spans = subtasks.map(({ start, end, name }) => span(start, end, frames, name));
  document.querySelector(".subtasks .track").replaceChildren(...spans);
  const edges = new Set(subtasks.flatMap(({ start, end }) => [start, end]).filter((at) => at > 0 && at < frames));
  const handle = (edge) => el("div.handle", { edge, title: "Drag this boundary", style: { left: percent(edge, frames) } });
  $("handles").replaceChildren(...[...edges].map(handle));
}

export function moveCursor(frame, frames) {
  $("cursor").style.transform = `translateX(${(100 * (frame + 0.5)) / frames}cqw)`;
}

/** A drag scrubs. A drag that starts on a subtask boundary also moves the boundary. */
export function listen(framesNow, onScrub, onBoundary) {
  const scrubber = $("scrubber");
  scrubber.onpointerdown = (down) => {
    if (down.button) return;
    const [box, frames, handle] = [scrubber.getBoundingClientRect(), framesNow(), down.target.closest(".handle")];
    const frameAt = ({ clientX }) => clamp(Math.floor(((clientX - box.left) / box.width) * frames), 0, frames - 1);
    scrubber.setPointerCapture(down.pointerId);
    onScrub(handle?.edge ?? frameAt(down));
    scrubber.onpointermove = (move) => {
      onScrub(frameAt(move));
      if (handle) handle.style.left = percent(frameAt(move), frames);
    };
    scrubber.onpointerup = (up) => handle && Math.abs(up.clientX - down.clientX) > 2 && onBoundary(handle.edge, frameAt(up));
    scrubber.onlostpointercapture = () => (scrubber.onpointermove = scrubber.onpointerup = null);
  };
}
