// The edits of the open episode.
import { $, el, fill, selectAll } from "./dom.js";
import { episode, player } from "./episode.js";
import * as spans from "./spans.js";
import { ask, edit, episodePath, pendingOf, state } from "./store.js";
import { listen } from "./timeline.js";

const drafts = new Map(); // text that was typed and is not saved, by field and episode

/** `valueOf` gets the episode as it is when the edit is sent, and returns undefined to change nothing. */
function change(kind, valueOf, afterwards) {
  const { id } = episode;
  return edit(async () => {
    const value = valueOf(await ask(episodePath(id)));
    return value !== undefined && { kind, id, value };
  }, afterwards);
}

const changeSpans = (how) => change("subtasks", ({ subtasks, frames }) => how(subtasks, frames) ?? undefined);
const atCursor = (how) => () => {
  const { frame } = player;
  changeSpans((subtasks, frames) => how(subtasks, frame, frames));
};

export const judge = (success) => change("success", (now) => (now.success === success ? null : success));
export const split = atCursor(spans.split);
export const moveNearest = atCursor(spans.moveNearest);
export const removeSubtask = atCursor((subtasks, frame) => spans.remove(subtasks, spans.indexAt(subtasks, frame)));
export const nameSubtask = () =>
  selectAll($("subtasks").children[spans.indexAt(episode.subtasks, player.frame)]?.firstChild);

export function toggleDiscard() {
  const { id, reason } = episode;
  const why = reason === null ? $("reason").value.trim() || "operator" : null;
  edit(() => (pendingOf(id) ? { kind: "queue", drop: [id] } : { kind: "queue", add: { [id]: why } }));
}

function subtaskRow(index) {
  const edge = (side) =>
    el("input", {
      type: "number",
      min: 0,
      ariaLabel: side === "start" ? "First frame" : "Frame after its last",
      onchange: ({ target: { valueAsNumber: to } }) =>
        Number.isInteger(to) && changeSpans((all, frames) => spans.moveBoundary(all, all[index]?.[side], to, frames)),
    });
  const name = el("input", {
    ariaLabel: "Subtask name",
    onchange: ({ target: { value } }) => changeSpans((all) => spans.rename(all, index, value.trim())),
  });
  const onclick = () => changeSpans((all) => spans.remove(all, index));
  return el("div.subtask", null, name, edge("start"), edge("end"), el("button", { ariaLabel: "Remove subtask", onclick }, "×"));
}

function show() {
  const { id, reason, success, subtasks } = episode;
  $("labels").disabled = Boolean(state.read_only);
  $("handles").hidden = Boolean(state.read_only);
  $("success").ariaPressed = success === true;
  $("failure").ariaPressed = success === false;
  $("discard").firstChild.textContent = pendingOf(id) ? "Take off the list" : reason === null ? "Discard" : "Restore";
  $("reason").hidden = reason !== null || Boolean(pendingOf(id));
  for (const kind of ["task", "note"]) {
    fill($(kind), drafts.get(kind + id) ?? episode[kind]);
    $(kind).ariaInvalid = drafts.has(kind + id);
  }
  const rows = $("subtasks");
  while (rows.children.length > subtasks.length) rows.lastChild.remove();
  subtasks.forEach(({ name, start, end }, index) => {
    const row = rows.children[index] ?? rows.appendChild(subtaskRow(index));
    [name, start, end].forEach((value, column) => fill(row.children[column], value));
  });
}

for (const kind of ["task", "note"]) {
  const field = $(kind);
  field.oninput = () => drafts.set(kind + episode.id, field.value);
  field.oncancel = () => {
    drafts.delete(kind + episode.id);
    [field.value, field.ariaInvalid] = [episode[kind], false];
  };
  field.onblur = () => {
    const key = kind + episode.id;
    const draft = drafts.get(key);
    if (draft === undefined) return;
    const done = () => drafts.get(key) === draft && drafts.delete(key);
    change(kind, (now) => (now[kind] === draft.trim() ? undefined : draft.trim()), { done });
  };
}
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());
$("episode").addEventListener("shown", show);
$("success").onclick = () => judge(true);
$("failure").onclick = () => judge(false);
$("discard").onclick = toggleDiscard;
$("split").onclick = split;
listen(
  () => episode.frames,
  (frame) => player.seek(frame),
  (from, to) => changeSpans((all, frames) => spans.moveBoundary(all, from, to, frames)),
);
