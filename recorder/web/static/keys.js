// The keyboard's commands. A control that has the focus gets its own keys first.
import { $, el, selectAll } from "./dom.js";
import { apply, saved, undo } from "./edits.js";
import { changeSpeed, episode, isOpening, player } from "./episode.js";
import * as grid from "./grid.js";
import * as labels from "./labels.js";
import { step, turn } from "./list.js";
import { isGrid } from "./store.js";
import { expectText, hideStrayText, isText, isTyping, takeAsStray, whileTyping } from "./typing.js";

const held = []; // keys pressed before their episode or input field had loaded
let awaited = 0;

function holdKeysFor(promise) {
  awaited += 1;
  promise.catch(reportError).then(() => {
    awaited -= 1;
    release();
  });
}

export const goBy = (by) => holdKeysFor(step(by));
const viewing = (action) => (event) => episode && action(event);
/** If there turns out to be no field, the text that follows is still no command. */
const typingIn = (focus) => () => {
  expectText();
  if (episode) focus();
};
const rename = typingIn(() => holdKeysFor(saved().then(() => episode && labels.nameSubtask()))); // B may still be at work
const stepFrames = (by) => viewing(({ shiftKey }) => player.seek(player.frame + by * (shiftKey ? Math.round(episode.fps) : 1)));
const moveInGrid = (across, down) => ({ shiftKey }) => grid.move(across, down, shiftKey);
const marks = (judge) => ({ s: () => judge(true), f: () => judge(false), c: () => judge(null) });

// Each entry has the keys' label, their description, and each key's action.
const KEYS = {
  "An episode": [
    ["J K", "Next or previous episode", { j: () => goBy(1), k: () => goBy(-1) }],
    ["Space", "Play or pause", { " ": viewing(() => player.toggle()) }],
    ["← →", "One frame; with Shift, one second", { arrowleft: stepFrames(-1), arrowright: stepFrames(1) }],
    ["Home End", "First or last frame", { home: stepFrames(-Infinity), end: stepFrames(Infinity) }],
    ["- +", "Slower or faster", { "-": () => changeSpeed(-1), "+": () => changeSpeed(1), "=": () => changeSpeed(1) }],
    ["S F C", "Success, failure, or clear the mark", marks(viewing(labels.judge))],
    ["D", "Put on the list to discard or restore", { d: viewing(labels.toggleDiscard) }],
    ["T N", "Edit the task or note; Enter saves, Esc cancels", { t: typingIn(() => selectAll($("task"))), n: typingIn(() => $("note").focus()) }],
    ["B", "Start a subtask at this frame", { b: viewing(labels.split) }],
    ["M", "Move the nearest boundary to this frame", { m: viewing(labels.moveNearest) }],
    ["R X", "Rename or remove this frame's subtask", { r: rename, x: viewing(labels.removeSubtask) }],
  ],
  "The grid": [
    ["← → ↑ ↓", "Move; with Shift, select on the way", { arrowleft: moveInGrid(-1, 0), arrowright: moveInGrid(1, 0), arrowup: moveInGrid(0, -1), arrowdown: moveInGrid(0, 1) }],
    ["Space Enter", "Select or open that take", {}],
    ["W", "Select the unjudged takes with warnings", { w: () => holdKeysFor(saved().then(grid.selectSuspects)) }],
    ["A", "Select all unjudged takes", { a: () => holdKeysFor(saved().then(grid.selectUnjudged)) }],
    ["E Esc", "Select every take, or none", { e: grid.selectEvery, escape: grid.selectNone }],
    ["S F C D", "Judge the selected takes", { ...marks(grid.judge), d: grid.toggleDiscard }],
    ["J K", "Next or previous page", { j: () => holdKeysFor(turn(1)), k: () => holdKeysFor(turn(-1)) }],
  ],
  Everywhere: [
    ["G", "To the grid, and back", { g: () => (location.hash = isGrid() ? "#/" : "#/grid") }],
    ["Shift A", "Apply the list of discards and restores", { "shift a": apply }],
    ["U", "Undo", { u: () => holdKeysFor(undo()) }],
    ["/", "Search", { "/": () => (expectText(), selectAll($("search"))) }],
    ["?", "These keys", { "?": () => $("keys").togglePopover() }],
  ],
};
const actionsIn = (view) => Object.assign(Object.create(null), ...[...KEYS[view], ...KEYS.Everywhere].map(([, , actions]) => actions));
const [EPISODE_ACTIONS, GRID_ACTIONS] = ["An episode", "The grid"].map(actionsIn);

function actionOf({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  const actions = isGrid() ? GRID_ACTIONS : EPISODE_ACTIONS;
  if (ctrlKey || metaKey || altKey) return !altKey && key === "z" ? actions.u : undefined;
  return (shiftKey && actions[`shift ${key.toLowerCase()}`]) || actions[key.toLowerCase()];
}

/** A menu takes every key, a button takes Space and Enter, and the list of keys takes Esc. */
function isForControl({ key }) {
  const control = document.activeElement;
  if (key === "Escape" && control.matches("select")) control.blur();
  if (key === "Escape") return control.matches("select") || $("keys").matches(":popover-open");
  return control.matches("select") || (key === " " && control.matches("button")) || (key === "Enter" && control.matches("button, a"));
}

function onKey(event) {
  if (isTyping()) return whileTyping(event);
  const action = actionOf(event);
  const isOurs = action || isText(event) || ["Enter", "Escape"].includes(event.key);
  if (isOurs && takeAsStray(event, Boolean(action))) return event.preventDefault();
  if (!action) return;
  event.preventDefault();
  hideStrayText();
  if (!event.repeat || /^(j|k|Arrow.*)$/.test(event.key)) action(event);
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
addEventListener("keydown", (event) => {
  if (!event.key || (!isTyping() && isForControl(event))) return;
  const isOurs = isText(event) || actionOf(event) || ["Enter", "Escape", "Backspace"].includes(event.key);
  if (!isOurs || isTyping() || !(awaited || isOpening())) return onKey(event);
  event.preventDefault();
  if (!event.repeat) held.push(event);
});

const keyLine = ([names, what]) => el("p", null, el("span", null, names.split(" ").map((name) => el("kbd", null, name))), what);
$("keys").append(...Object.entries(KEYS).map(([view, keys]) => el("section", null, el("h2", null, view), keys.map(keyLine))));
