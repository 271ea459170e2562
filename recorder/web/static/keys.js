import { $, el, selectAll } from "./dom.js";
import { changeSpeed, episode, isOpening, player } from "./episode.js";
import * as labels from "./labels.js";
import { step } from "./list.js";
import { apply } from "./pending.js";
import { complain, saved, state, undo } from "./store.js";

const held = []; // keys pressed before their episode or input field had loaded
let awaited = 0;

function holdKeysFor(promise) {
  awaited += 1;
  promise.catch(complain).then(() => {
    awaited -= 1;
    release();
  });
}

export const goBy = (by) => holdKeysFor(step(by));
const viewing = (action) => (event) => episode && action(event);
const editing = (action) => viewing(() => state.read_only || action());
const rename = editing(() => holdKeysFor(saved().then(labels.nameSubtask))); // the B key may still be creating the subtask
const stepFrames = (by) => viewing(({ shiftKey }) => player.seek(player.frame + by * (shiftKey ? Math.round(episode.fps) : 1)));

// Each entry has the keys' label, their description, and each key's action.
const KEYS = [
  ["J K", "Next or previous episode", { j: () => goBy(1), k: () => goBy(-1) }],
  ["Space", "Play or pause", { " ": viewing(() => player.toggle()) }],
  ["← →", "One frame; with Shift, one second", { arrowleft: stepFrames(-1), arrowright: stepFrames(1) }],
  ["Home End", "First or last frame", { home: stepFrames(-Infinity), end: stepFrames(Infinity) }],
  ["- +", "Slower or faster", { "-": () => changeSpeed(-1), "+": () => changeSpeed(1), "=": () => changeSpeed(1) }],
  ["S F", "Success or failure; again to clear", { s: editing(() => labels.judge(true)), f: editing(() => labels.judge(false)) }],
  ["D", "Put on the list to discard or restore", { d: editing(labels.toggleDiscard) }],
  ["Shift A", "Apply that list", { a: ({ shiftKey }) => shiftKey && apply() }],
  ["T N", "Edit the task or note; Enter saves, Esc cancels", { t: editing(() => selectAll($("task"))), n: editing(() => $("note").focus()) }],
  ["B", "Start a subtask at this frame", { b: editing(labels.split) }],
  ["M", "Move the nearest boundary to this frame", { m: editing(labels.moveNearest) }],
  ["R X", "Rename or remove this frame's subtask", { r: rename, x: editing(labels.removeSubtask) }],
  ["U", "Undo", { u: () => holdKeysFor(undo()) }],
  ["/", "Search", { "/": () => selectAll($("search")) }],
  ["?", "These keys", { "?": () => $("keys").togglePopover() }],
];
const ACTIONS = Object.assign({}, ...KEYS.map(([, , actions]) => actions));
const REPEATING = ["j", "k", "arrowleft", "arrowright"];
let beforeTyping = "";

const isTyping = () => document.activeElement.matches("input, textarea");
const isUndo = ({ ctrlKey, metaKey, key }) => (ctrlKey || metaKey) && key === "z";
const isChord = ({ ctrlKey, metaKey, altKey }) => ctrlKey || metaKey || altKey;
const keyOf = (event) => (isUndo(event) ? "u" : isChord(event) ? "" : event.key.toLowerCase());
const isText = (event) => event.key.length === 1 && !isChord(event);

function whileTyping(event) {
  const field = document.activeElement;
  if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
  event.preventDefault();
  if (event.key === "Escape") {
    field.value = beforeTyping;
    field.dispatchEvent(new Event("cancel"));
  }
  field.blur();
}

function onKey(event) {
  if (isTyping()) return whileTyping(event);
  const key = keyOf(event);
  if (!Object.hasOwn(ACTIONS, key)) return;
  event.preventDefault();
  if (!event.repeat || REPEATING.includes(key)) ACTIONS[key](event);
}

function release() {
  while (held.length && !awaited && !isOpening()) {
    const event = held.shift();
    if (isTyping() && isText(event)) document.execCommand("insertText", false, event.key);
    else if (isTyping() && event.key === "Backspace") document.execCommand("delete");
    else onKey(event);
  }
}

$("episode").addEventListener("opened", release);
addEventListener("focusin", ({ target }) => (beforeTyping = target.value));
addEventListener("keydown", (event) => {
  const isOurs = isText(event) || Object.hasOwn(ACTIONS, keyOf(event)) || ["Enter", "Escape", "Backspace"].includes(event.key);
  if (!isOurs || isTyping() || !(awaited || isOpening())) return onKey(event);
  event.preventDefault();
  if (!event.repeat) held.push(event);
});

$("keys").append(
  ...KEYS.map(([names, what]) =>
    el("p", null, el("span", null, names.split(" ").map((name) => el("kbd", null, name))), what),
  ),
);
