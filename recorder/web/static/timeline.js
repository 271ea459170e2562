// Lanes are drawn once. Scrubbing moves only the cursor that lies over them all.
import { $, clamp, clock, el, percent } from "./dom.js";

const LEVELS = 1000;
const COLOURS = ["#6cb2ff", "#57d39b", "#f2bd5b", "#ff8fa3", "#b79cff", "#5fd9e6", "#ff9f66", "#c3dd6b"];
const TICKS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

const short = (value) => `${Number(value.toPrecision(3))}`.replace("-", "−");
const charts = new WeakMap();
const resized = new ResizeObserver((entries) => entries.forEach(({ target }) => paint(target)));

function paint(canvas) {
  const { lines, frames } = charts.get(canvas);
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineJoin = "bevel";
  const drawn = { state: 0, action: 0 };
  for (const { side, levels } of lines) {
    const isAction = side === "action";
    pen.strokeStyle = COLOURS[drawn[side]++ % COLOURS.length];
    [pen.lineWidth, pen.globalAlpha] = isAction ? [1, 0.75] : [1.4, 1];
    pen.setLineDash(isAction && levels.length === frames ? [3, 3] : []); // dashes are slow in a reduced, jagged line
    if (isAction && levels.length < frames) pen.globalAlpha = 0.4;
    pen.beginPath();
    levels.forEach((level, n) => {
      if (level < 0) return; // NaN leaves a gap
      const [x, y] = [((n + 0.5) / levels.length) * width, 4 + (1 - level / LEVELS) * (height - 8)];
      if (!(levels[n - 1] >= 0)) pen.moveTo(x - 1, y);
      pen.lineTo(x, y);
    });
    pen.stroke();
  }
}

function lane(kind, name, detail, ...content) {
  const label = el("div.label", { title: name }, el("p", null, name), detail && el("p.dim", null, detail));
  return el(`div.lane.${kind}`, null, label, el("div.track", null, ...content));
}

function chart({ name, low, high, lines }, frames) {
  const canvas = el("canvas");
  charts.set(canvas, { lines, frames });
  resized.observe(canvas);
  const range = low === high ? short(low) : `${short(low)} to ${short(high)}`;
  const node = lane("chart", name.replaceAll("_", " "), range, canvas);
  node.firstChild.title = [name, ...new Set(lines.map((line) => line.name))].join("\n");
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
  resized.disconnect();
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
