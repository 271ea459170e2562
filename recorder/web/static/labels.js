// The edits of the open episode.
import { $, el, selectAll } from "./dom.js";
import * as drafts from "./drafts.js";
import * as edits from "./edits.js";
import { episode, player } from "./episode.js";
import { discardLabel } from "./rows.js";
import * as spans from "./spans.js";
import { state } from "./store.js";
import { listen } from "./timeline.js";

const changeSpans = (how) => edits.change("subtasks", [episode], (all, { frames }) => how(all, frames) ?? undefined);
const atCursor = (how) => () => {
  const { frame } = player;
  changeSpans((subtasks, frames) => how(subtasks, frame, frames));
};

export const judge = (success) => edits.judge([episode], success);
export const toggleDiscard = () => edits.toggleDiscard([episode], $("reason").value);
export const split = atCursor(spans.split);
export const moveNearest = atCursor(spans.moveNearest);
export const removeSubtask = atCursor((subtasks, frame) => spans.remove(subtasks, spans.indexAt(subtasks, frame)));
export const nameSubtask = () =>
  selectAll($("subtasks").children[spans.indexAt(episode.subtasks, player.frame)]?.firstChild);

function subtaskRow(index) {
  const input = (part, properties) => drafts.attach(el("input", properties), { kind: "subtasks", index, part });
  const onclick = () => {
    const shown = episode.subtasks[index];
    changeSpans((all) => spans.remove(all, all.findIndex(({ start, end }) => start === shown?.start && end === shown.end)));
  };
  return el(
    "div.subtask",
    null,
    input("name", { ariaLabel: "Subtask name" }),
    input("start", { ariaLabel: "First frame", inputMode: "numeric" }),
    input("end", { ariaLabel: "Frame after its last", inputMode: "numeric" }),
    el("button", { ariaLabel: "Remove subtask", onclick }, "×"),
  );
}

/** Text fields are never disabled, hidden or removed while they have the focus. */
function show() {
  const { success, verdict, subtasks } = episode;
  const rows = $("subtasks");
  while (rows.children.length > subtasks.length && !rows.lastChild.querySelector("input:focus")) rows.lastChild.remove();
  while (rows.children.length < subtasks.length) rows.append(subtaskRow(rows.children.length));
  for (const input of $("labels").querySelectorAll(".drafted")) drafts.showIn(input, episode);
  for (const button of $("labels").querySelectorAll("button")) button.disabled = Boolean(state.read_only);
  $("handles").hidden = Boolean(state.read_only);
  $("success").ariaPressed = success === true;
  $("failure").ariaPressed = success === false;
  $("clear").disabled ||= success === null;
  $("discard").firstChild.textContent = discardLabel([episode]);
  $("reason").classList.toggle("unused", verdict !== null);
}

for (const kind of ["task", "note"]) drafts.attach($(kind), { kind });
$("episode").addEventListener("shown", show);
$("success").onclick = () => judge(true);
$("failure").onclick = () => judge(false);
$("clear").onclick = () => judge(null);
$("discard").onclick = toggleDiscard;
$("split").onclick = split;
listen(
  () => episode.frames,
  (frame) => player.seek(frame),
  (from, to) => changeSpans((all, frames) => spans.moveBoundary(all, from, to, frames)),
);
