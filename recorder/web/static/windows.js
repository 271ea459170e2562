// Charts of the samples that the current frame's windows hold, at their own rate.
import { canvasOf, rangeOf } from "./chart.js";
import { $, counted, el } from "./dom.js";
import { ask, episodePath, serial } from "./store.js";

let [id, frame] = [null, 0];

function figureOf(chart) {
  const caption = `${chart.name}: ${counted(chart.samples, "sample")}, ${rangeOf(chart)}`;
  return el("div.window", { title: caption }, el("p.dim", null, caption), el("div.track", null, canvasOf(chart)));
}

const draw = serial(async () => {
  const asked = id;
  const charts = id ? await ask(`${episodePath(id)}/windows?row=${frame}`).catch(() => []) : []; // the timeline says why
  if (asked === id) $("windows").replaceChildren(...charts.map(figureOf));
});

export function showOf(episodeId) {
  if (id !== episodeId) $("windows").replaceChildren();
  id = episodeId;
  if (id) draw();
}

export function moveTo(row) {
  if (frame !== (frame = row) && id) draw();
}
