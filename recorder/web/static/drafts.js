// Typed text is a draft until it is saved or the user drops it. It outlasts a failed save, a reload and the tab.
import { $, el, numberOf } from "./dom.js";
import { edit } from "./edits.js";
import { lasting } from "./memory.js";
import * as spans from "./spans.js";
import { ask, episodePath, isPassing, isWritable, linkTo } from "./store.js";

const RETRY_MS = 1500;
const LEFT_OVER = { problem: "It was typed before this page was loaded.", retries: false, sending: undefined };
const drafts = new Map(lasting.entries().map(([key, draft]) => [key, { ...draft, ...LEFT_OVER }]));
const inputs = new WeakMap(); // each input's field, and the episode that it shows

// A field is { kind }, or { kind: "subtasks", index, part }.
const keyOf = (id, { kind, index, part }) => [id, kind, index, part].join("/");
const nameOf = ({ kind, index, part }) => (part ? `${part} of subtask ${index + 1}` : kind);
const textIn = (episode, { kind, index, part }) => (part ? episode[kind][index]?.[part] : episode[kind])?.toString();

function valueWith(episode, { kind, index, part }, text) {
  if (!part) return text;
  return part === "name" ? spans.rename(episode[kind], index, text) : spans.setEdge(episode[kind], index, part, text, episode.frames);
}

function store(key, draft) {
  for (const each of [drafts, lasting]) draft ? each.set(key, draft) : each.delete(key);
  showUnsaved();
  for (const input of document.querySelectorAll(".drafted")) if (keyIn(input) === key) fill(input);
}

/** Lets the draft replace the newer value that the user has been told of. */
function insist(key) {
  const draft = drafts.get(key);
  if (draft) store(key, Object.assign(draft, { was: draft.newer ?? draft.was, problem: null }));
}

/** Text that was confirmed earlier, and is still on its way, stays. */
function cancel(key) {
  const draft = drafts.get(key);
  store(key, draft?.sending === undefined ? null : Object.assign(draft, { text: draft.sending }));
}

function save(key) {
  const draft = drafts.get(key);
  if (!draft || draft.sending === draft.text) return;
  const { id, field, text } = draft;
  Object.assign(draft, { retries: false, sending: text });

  async function build() {
    if (drafts.get(key) !== draft) return {};
    const episode = await ask(episodePath(id));
    const now = textIn(episode, field);
    if (now === text.trim()) return {};
    if (now === undefined) throw new Error("That subtask is gone.");
    if (now !== draft.was) {
      draft.newer = now;
      throw new Error(`It was changed elsewhere to “${now}”. Saving yours replaces that.`);
    }
    const value = valueWith(episode, field, text.trim());
    return value === null ? {} : { [id]: { was: episode[field.kind], value } };
  }

  function settle(next) {
    if (draft.sending === text) draft.sending = undefined;
    if (drafts.get(key) === draft) store(key, next);
  }

  edit(field.kind, `episode ${draft.label}`, build, {
    done: () => settle(draft.text === text ? null : Object.assign(draft, { was: text.trim(), newer: undefined })),
    failed: (error) => settle(Object.assign(draft, { problem: error.message, retries: isPassing(error) })),
  });
}

function noticeOf([key, { id, label, field, text, problem, retries }]) {
  return el(
    "div.banner.warn",
    null,
    el("p", null, el("a", { href: linkTo(id) }, `Not saved: the ${nameOf(field)} of episode ${label}`), " ", el("q", null, text)),
    el("p.dim", null, problem, retries && " Your text is saved as soon as that is possible."),
    el("button", { onclick: () => (insist(key), save(key)) }, "Save"),
    el("button", { onclick: () => store(key, null) }, "Drop"),
  );
}

let listed = "";
function showUnsaved() {
  const unsaved = [...drafts].filter(([, { problem }]) => problem);
  if (listed !== (listed = JSON.stringify(unsaved))) $("unsaved").replaceChildren(...unsaved.map(noticeOf));
}

function keyIn(input) {
  const { episode, field } = inputs.get(input);
  return episode && keyOf(episode.id, field);
}

function fill(input) {
  const [{ episode, field }, draft] = [inputs.get(input), drafts.get(keyIn(input))];
  const text = draft?.text ?? textIn(episode, field) ?? "";
  if (input.value !== text) input.value = text;
  input.ariaInvalid = Boolean(draft?.problem);
}

export function showIn(input, episode) {
  inputs.get(input).episode = episode;
  fill(input);
}

/** Enter and leaving the input save its text. Esc drops it. */
export function attach(input, field) {
  inputs.set(input, { field });
  input.classList.add("drafted");
  input.oninput = () => {
    const { episode } = inputs.get(input);
    const draft = drafts.get(keyIn(input)) ?? { id: episode.id, label: numberOf(episode), field, was: textIn(episode, field) };
    store(keyIn(input), Object.assign(draft, { text: input.value, problem: null, retries: false }));
  };
  input.addEventListener("leave", ({ detail: isConfirmed }) => {
    if (isConfirmed) insist(keyIn(input));
    else cancel(keyIn(input));
  });
  input.onblur = () => {
    const hasLeft = document.activeElement !== input; // not so if the user only went to another window
    if (hasLeft && !drafts.get(keyIn(input))?.problem) save(keyIn(input));
  };
  return input;
}

setInterval(() => isWritable() && drafts.forEach(({ retries }, key) => retries && save(key)), RETRY_MS);
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());
showUnsaved();
