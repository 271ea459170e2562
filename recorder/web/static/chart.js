// Paints lines on a canvas, and again when its size changes.
import { el } from "./dom.js";

const LEVELS = 1000;
const COLOURS = ["#6cb2ff", "#57d39b", "#f2bd5b", "#ff8fa3", "#b79cff", "#5fd9e6", "#ff9f66", "#c3dd6b"];

const short = (value) => `${Number(value.toPrecision(3))}`.replace("-", "−");
const charts = new WeakMap();
const resized = new ResizeObserver((entries) => entries.forEach(({ target }) => paint(target)));

function paint(canvas) {
  if (!canvas.isConnected) return resized.unobserve(canvas);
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

export const rangeOf = ({ low, high }) => (low === high ? short(low) : `${short(low)} to ${short(high)}`);

export function canvasOf({ lines }, frames) {
  const canvas = el("canvas");
  charts.set(canvas, { lines, frames });
  resized.observe(canvas);
  return canvas;
}
