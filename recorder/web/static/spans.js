// Changes to a list of subtasks. Each returns a new list, or null if nothing changes. Ends are exclusive.
import { clamp } from "./dom.js";

export const indexAt = (spans, frame) => spans.findIndex(({ start, end }) => start <= frame && frame < end);

function freshName(spans) {
  let number = spans.length + 1;
  while (spans.some(({ name }) => name === `step ${number}`)) number += 1;
  return `step ${number}`;
}

export function split(spans, frame, frames) {
  const whole = spans.length || !frame ? spans : [{ start: 0, end: frames, name: "step 1" }];
  if (whole.some(({ start }) => start === frame)) return null;
  const before = whole.filter(({ start }) => start < frame);
  const after = whole.slice(before.length);
  const end = whole[indexAt(whole, frame)]?.end ?? after[0]?.start ?? frames;
  const cut = before.map((span) => ({ ...span, end: Math.min(span.end, frame) }));
  return [...cut, { start: frame, end, name: freshName(whole) }, ...after];
}

const edgesOf = (spans) => spans.flatMap(({ start, end }) => [start, end]);

/** How far a boundary can move. Every subtask keeps at least one frame. */
function limitsOf(spans, from, frames) {
  const below = Math.max(-1, ...edgesOf(spans).filter((edge) => edge < from));
  const above = Math.min(frames + 1, ...edgesOf(spans).filter((edge) => edge > from));
  const low = below < 0 || spans.some(({ end }) => end === from) ? below + 1 : below;
  const high = above > frames || spans.some(({ start }) => start === from) ? above - 1 : above;
  return [low, high];
}

/** For a typed frame number, which is refused if it does not fit. A dragged boundary stops at its limit. */
export function setEdge(spans, index, side, text, frames) {
  const [low, high] = limitsOf(spans, spans[index][side], frames);
  if (!/^\d+$/.test(text) || Number(text) < low || Number(text) > high) throw new Error(`Give a frame from ${low} to ${high}.`);
  return moveBoundary(spans, spans[index][side], Number(text), frames);
}

export function moveBoundary(spans, from, to, frames) {
  const target = clamp(to, ...limitsOf(spans, from, frames));
  if (!edgesOf(spans).includes(from) || target === from) return null;
  const moved = (edge) => (edge === from ? target : edge);
  return spans.map((span) => ({ ...span, start: moved(span.start), end: moved(span.end) }));
}

export function moveNearest(spans, to, frames) {
  const edges = edgesOf(spans).filter((edge) => edge > 0 && edge < frames);
  return moveBoundary(spans, edges.sort((a, b) => Math.abs(a - to) - Math.abs(b - to))[0], to, frames);
}

/** An adjacent subtask takes over the removed subtask's frames. */
export function remove(spans, index) {
  const [before, gone, after] = [spans[index - 1], spans[index], spans[index + 1]];
  if (!gone) return null;
  const rest = spans.toSpliced(index, 1);
  if (before?.end === gone.start) return rest.with(index - 1, { ...before, end: gone.end });
  return after?.start === gone.end ? rest.with(index, { ...after, start: gone.start }) : rest;
}

export const rename = (spans, index, name) => (spans[index] ? spans.with(index, { ...spans[index], name }) : null);
