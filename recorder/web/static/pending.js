// The discards and restores that are not applied yet.
import { $, counted, el, numberOf } from "./dom.js";
import { edit, linkTo, state } from "./store.js";

export function apply() {
  edit(() => {
    const moves = Object.fromEntries(state.pending.map(({ id, reason }) => [id, reason]));
    return state.pending.length && { kind: "apply", moves };
  });
}

function chipOf(move) {
  const text = move.reason ? `discard ${numberOf(move)} (${move.reason})` : `restore ${numberOf(move)}`;
  const onclick = () => edit(() => ({ kind: "queue", drop: [move.id] }));
  const drop = el("button", { ariaLabel: `Do not ${text}`, disabled: Boolean(state.read_only), onclick }, "×");
  return el(`span.chip.${move.reason ? "bad" : "good"}`, null, el("a", { href: linkTo(move.id) }, text), drop);
}

export function show() {
  $("pending").hidden = !state.pending.length;
  $("pending-count").textContent = `${counted(state.pending.length, "change")} waiting`;
  $("pending-list").replaceChildren(...state.pending.map(chipOf));
  $("apply").disabled = Boolean(state.read_only);
}

$("apply").onclick = apply;
