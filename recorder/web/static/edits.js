// Sends edits one at a time, and undoes them. Each edit carries the values that the user saw.
import { $, counted, numberOf, say } from "./dom.js";
import { acrossReloads } from "./memory.js";
import { hold } from "./order.js";
import { ask, chosenId, isPassing, isWritable, linkTo, onChange, refresh, state } from "./store.js";

const MOST_UNDOS = 200;
const READING_MS = 4000;
const undos = acrossReloads("undos", () => undos.slice(-MOST_UNDOS)) ?? [];
const written = new Map(); // what the edits in this queue have stored, which is newer than what later ones saw
let queue = Promise.resolve();
let waiting = 0;
let outcome = ""; // the result of the edits since the queue was last empty
let failure = null; // the edit that the banner tells of

export const saved = () => queue;
const valueOf = (row, kind) => (written.has(kind + row.id) ? written.get(kind + row.id) : row[kind]);

function complain(what, error) {
  failure = { what, at: Date.now(), stamp: state.stamp, isPassing: isPassing(error) && !isWritable() };
  say($("error"), `Not saved: ${what}. ${error.message}`);
}

function withdrawComplaint() {
  failure = null;
  say($("error"), null);
}

async function send(body) {
  const { undo } = await ask("api/edit", { method: "POST", body: JSON.stringify(body) });
  for (const [id, { value }] of Object.entries(body.changes)) {
    written.set(body.kind + id, undo?.changes[id] ? undo.changes[id].was : value);
  }
  return undo;
}

/** `work` returns the word for its outcome. `done` and `failed` run once the page shows it. Resolves to whether it worked. */
function enqueue(what, work, { done, failed = (error) => complain(what, error) } = {}) {
  hold();
  if (!waiting++) outcome = "";
  if (failure && (failure.what === what || Date.now() - failure.at > READING_MS)) withdrawComplaint();
  $("saving").textContent = "Saving…";
  queue = queue.then(async () => {
    const [word, error] = await work().then((word) => [word], (error) => ["Not saved", error]);
    await refresh().catch(reportError);
    if (error) failed(error);
    else done?.();
    if (word && outcome !== "Not saved") outcome = word;
    showUndo();
    if (!--waiting) {
      written.clear();
      $("saving").textContent = outcome;
    }
    return !error;
  });
  return queue;
}

/** `build` runs just before sending. It returns the changes by id, and `about` names their episodes. */
export function edit(kind, about, build, afterwards) {
  const what = kind === "apply" ? about : `the ${kind === "success" ? "mark" : kind} of ${about}`;
  async function work() {
    const changes = await build();
    const undo = Object.keys(changes).length && (await send({ kind, changes }));
    if (undo) undos.push({ undo, what });
    return undo && (kind === "verdict" ? "List updated" : "Saved");
  }
  return enqueue(what, work, afterwards);
}

/** `rows` are episodes as they are shown. `how` gets a value and its row, and returns undefined to leave it. */
export function change(kind, rows, how) {
  const about = rows.length === 1 ? `episode ${rows[0].label ?? numberOf(rows[0])}` : counted(rows.length, "episode");
  const changeOf = (row) => [row.id, { was: valueOf(row, kind), value: how(valueOf(row, kind), row) }];
  const build = () => Object.fromEntries(rows.map(changeOf).filter(([, { value }]) => value !== undefined));
  return edit(kind, about, build);
}

export const judge = (rows, success) => change("success", rows, () => success);

/** Lists the rows to be discarded. If they all count as discarded already, it lists them to be kept. */
export function toggleDiscard(rows, reason) {
  const anyKept = () => rows.some((row) => valueOf(row, "verdict") === null);
  const why = reason.trim().toLowerCase() || "operator";
  return change("verdict", rows, (verdict, row) => (anyKept() ? (verdict ?? row.reason ?? why) : null));
}

/** Applies the moves that are shown, and those that this page is about to add. */
export function apply() {
  const shown = new Set(state.pending.map(({ id }) => id));
  const changeOf = ({ id, reason, verdict }) => [id, { was: { reason, verdict }, value: { reason: verdict, verdict } }];
  const isSeen = ({ id }) => shown.has(id) || written.has(`verdict${id}`);
  return edit("apply", "the discards and restores", () => Object.fromEntries(state.pending.filter(isSeen).map(changeOf)));
}

export const undo = () =>
  enqueue("the undo", async () => {
    const last = undos.at(-1);
    if (!last) return null;
    try {
      await send(last.undo);
    } catch (error) {
      if (!isPassing(error)) undos.pop(); // it can never succeed, and would block the older ones
      throw error;
    }
    undos.pop();
    const ids = Object.keys(last.undo.changes);
    if (chosenId() && !ids.includes(chosenId())) location.hash = linkTo(ids[0]);
    return "Undone";
  });

function showUndo() {
  $("undo").disabled = !undos.length;
  $("undo").title = undos.length ? `Undo ${undos.at(-1).what}` : "";
}

onChange(() => {
  const told = failure;
  if (told?.isPassing && isWritable()) withdrawComplaint();
  // A refusal is about the dataset as it was, such as before a repair.
  else if (told && told.stamp !== state.stamp) setTimeout(() => failure === told && withdrawComplaint(), READING_MS);
});
$("undo").onclick = undo;
$("error").onclick = withdrawComplaint;
addEventListener("input", () => waiting || ($("saving").textContent = "")); // what is being typed is not saved
addEventListener("hashchange", () => failure && Date.now() - failure.at > READING_MS && withdrawComplaint());
addEventListener("beforeunload", (event) => waiting && event.preventDefault());
showUndo();
