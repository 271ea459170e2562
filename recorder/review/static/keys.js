import { $, el } from "./dom.js";
import { changeSpeed, episode, player } from "./episode.js";
import * as labels from "./labels.js";
import { step } from "./list.js";
import { apply } from "./pending.js";
import { complain, state, undo } from "./store.js";

const viewing = (action) => (event) => episode && action(event);
const editing = (action) => viewing(() => state.read_only || action());
const stepFrames = (by) => viewing(({ shiftKey }) => player.seek(player.frame + by * (shiftKey ? Math.round(episode.fps) : 1)));

// What to call the keys, what they do, and each key's action.
const KEYS = [
  ["J K", "Next or previous episode", { j: () => step(1).catch(complain), k: () => step(-1).catch(complain) }],
  ["Space", "Play or pause", { " ": viewing(() => player.toggle()) }],
  ["← →", "One frame; with Shift, one second", { arrowleft: stepFrames(-1), arrowright: stepFrames(1) }],
  ["Home End", "First or last frame", { home: stepFrames(-Infinity), end: stepFrames(Infinity) }],
  ["- +", "Slower or faster", { "-": () => changeSpeed(-1), "+": () => changeSpeed(1), "=": () => changeSpeed(1) }],
  ["S F", "Success or failure; again to clear", { s: editing(() => labels.judge(true)), f: editing(() => labels.judge(false)) }],
  ["D", "Put on the list to discard or restore", { d: editing(labels.toggleDiscard) }],
  ["Shift A", "Apply that list", { a: ({ shiftKey }) => shiftKey && apply() }],
  ["T N", "Edit the task or note; Enter saves, Esc cancels", { t: editing(() => $("task").select()), n: editing(() => $("note").focus()) }],
  ["B", "Start a subtask at this frame", { b: editing(labels.split) }],
  ["M", "Move the nearest boundary to this frame", { m: editing(labels.moveNearest) }],
  ["R X", "Rename or remove this frame's subtask", { r: editing(labels.nameSubtask), x: editing(labels.removeSubtask) }],
  ["U", "Undo", { u: undo }],
  ["/", "Search", { "/": () => $("search").select() }],
  ["?", "These keys", { "?": () => $("keys").togglePopover() }],
];
const ACTIONS = Object.assign({}, ...KEYS.map(([, , actions]) => actions));
const REPEATING = ["j", "k", "arrowleft", "arrowright"];
let beforeTyping = "";

function whileTyping(event) {
  if (event.key === "Escape") event.target.value = beforeTyping;
  if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
  event.preventDefault();
  event.target.blur();
}

addEventListener("focusin", ({ target }) => (beforeTyping = target.value));
addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea")) return whileTyping(event);
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z";
  const key = isUndo ? "u" : event.key.toLowerCase();
  if (!Object.hasOwn(ACTIONS, key) || (!isUndo && (event.ctrlKey || event.metaKey || event.altKey))) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.includes(key)) ACTIONS[key](event);
});

$("keys").append(
  ...KEYS.map(([names, what]) =>
    el("p", null, el("span", null, names.split(" ").map((name) => el("kbd", null, name))), what),
  ),
);
