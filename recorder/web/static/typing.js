// Tells text from commands: text that is typed while no field has the focus must not run as shortcuts.
import { $, say } from "./dom.js";

const PAUSE_MS = 1500;
let isExpected = false; // the user entered a field or asked for one, and has not left it
let stray = null; // the text so far, while keys are being ignored
let timer = null;
let beforeTyping = "";

export const isTyping = () => document.activeElement.matches("input, textarea");
export const isText = ({ key, ctrlKey, metaKey, altKey }) => key.length === 1 && !(ctrlKey || metaKey || altKey);
export const expectText = () => (isExpected = true);

function stopIgnoring() {
  [isExpected, stray] = [false, null];
}

/** The text stays on show until the next command, so that it can be copied. */
export const hideStrayText = () => say($("stray"), null);

/** Returns whether the key is part of stray text. A letter that is no command begins such text. */
export function takeAsStray(event, isCommand) {
  const begins = isText(event) && (isExpected || (!isCommand && /\p{L}/u.test(event.key)));
  if (stray === null && !begins) return false;
  clearTimeout(timer);
  timer = setTimeout(stopIgnoring, PAUSE_MS);
  stray = (stray ?? "") + (isText(event) ? event.key : "");
  say($("stray"), `No field has the focus, so “${stray}” was not taken as commands. Keys work again after a pause, or Esc.`);
  if (["Enter", "Escape"].includes(event.key)) stopIgnoring();
  if (event.key === "Escape") hideStrayText();
  return true;
}

/** Enter and Esc leave a field. Its `leave` event says whether the text was confirmed. */
export function whileTyping(event) {
  const field = document.activeElement;
  if (event.key === "Tab") stopIgnoring();
  if (event.isComposing || !(event.key === "Escape" || (event.key === "Enter" && !event.shiftKey))) return;
  event.preventDefault();
  if (event.key === "Escape" && !field.matches(".drafted")) {
    field.value = beforeTyping;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
  field.dispatchEvent(new CustomEvent("leave", { detail: event.key === "Enter" }));
  field.blur();
  stopIgnoring();
}

addEventListener("focusin", ({ target }) => {
  stopIgnoring();
  if (isTyping()) [isExpected, beforeTyping] = [true, target.value];
});
addEventListener("pointerdown", ({ target }) => {
  if (target !== document.activeElement) stopIgnoring();
  if (target !== $("stray")) hideStrayText();
}, true);
