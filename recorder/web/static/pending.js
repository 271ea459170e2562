// The discards and restores that are not applied yet.
import { $, counted, el } from "./dom.js";
import { apply, change } from "./edits.js";
import { linkTo, state } from "./store.js";

let drawn = "";

function chipOf(move) {
  const text = move.verdict ? `discard ${move.label} (${move.verdict})` : `restore ${move.label}`;
  const onclick = () => change("verdict", [move], () => move.reason);
  const drop = el("button", { ariaLabel: `Do not ${text}`, disabled: Boolean(state.read_only), onclick }, "×");
  return el(`span.chip.${move.verdict ? "bad" : "good"}`, null, el("a", { href: linkTo(move.id) }, text), drop);
}

export function show() {
  if (drawn === (drawn = JSON.stringify([state.pending, state.read_only]))) return;
  $("pending").hidden = !state.pending.length;
  $("pending-count").textContent = `${counted(state.pending.length, "change")} waiting`;
  $("pending-list").replaceChildren(...state.pending.map(chipOf));
  $("apply").disabled = Boolean(state.read_only);
}

$("apply").onclick = apply;
