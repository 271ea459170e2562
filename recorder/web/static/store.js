// The server's latest state, and the queue of edits to send.
import { $, say } from "./dom.js";

const POLL_MS = 1000;
const listeners = [];
const undos = [];
let queue = Promise.resolve();
let waiting = 0;
let asked = 0;
let outcome = ""; // the result of the edits since the queue was last empty

export let state = { pending: [], episodes: null };
export const pendingOf = (id) => state.pending.find((move) => move.id === id);
export const episodePath = (id) => `api/episodes/${encodeURIComponent(id)}`;
export const linkTo = (id) => `#/episode/${encodeURIComponent(id)}`;
export const saved = () => queue;
export const hasFailed = () => outcome === "Not saved";
export const onChange = (listener) => listeners.push(listener);
export const complain = (error) => say($("error"), error.message);

export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("recorder review does not answer. Start it again.");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text(), { cause: response.status });
}

async function refresh(always) {
  const turn = ++asked;
  const fresh = await ask("api/state");
  if (!always && (turn !== asked || JSON.stringify(fresh) === JSON.stringify(state))) return;
  state = fresh;
  await Promise.all(listeners.map((listener) => listener()));
}

export async function poll() {
  try {
    if (!document.hidden && !waiting) await refresh();
    say($("offline"), null);
  } catch (error) {
    say($("offline"), error.message);
  }
  setTimeout(poll, POLL_MS);
}

/** Sends one edit at a time. `build` runs just before sending, so it sees the result of earlier edits. */
export function edit(build, { done, failed } = {}) {
  const hash = location.hash;
  if (!waiting++) {
    outcome = "";
    say($("error"), null);
  }
  $("saving").textContent = "Saving…";
  queue = queue.then(async () => {
    try {
      const body = await build();
      if (body) {
        const { undo } = await ask("api/edit", { method: "POST", body: JSON.stringify(body) });
        if (body === undos.at(-1)?.undo) location.hash = undos.pop().hash;
        else undos.push({ undo, hash: body.id ? linkTo(body.id) : hash });
        if (!hasFailed()) outcome = body.kind === "queue" ? "List updated" : "Saved";
      }
      done?.();
    } catch (error) {
      outcome = "Not saved";
      complain(error);
      failed?.(error);
    }
    await refresh(true).catch(complain);
    $("undo").disabled = !undos.length;
    if (!--waiting) $("saving").textContent = outcome;
  });
  return queue;
}

export function undo() {
  const failed = ({ cause }) => [400, 404].includes(cause) && undos.pop(); // this undo can never succeed, and would block the others
  return edit(() => undos.at(-1)?.undo, { failed });
}

addEventListener("input", ({ target }) => target.matches("textarea, .subtask *") && !waiting && ($("saving").textContent = ""));
addEventListener("beforeunload", (event) => {
  document.activeElement.blur(); // saves what was typed
  if (waiting) event.preventDefault();
});
