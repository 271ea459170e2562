import { $, clock, counted } from "../dom.js";
import { labelCameras, refreshImages } from "./cameras.js";

const POLL_MS = 200;
const LOST_MS = 2500;
const DOUBLE_TAP_MS = 700;
const LEVELS = { info: "", warning: "warn", error: "bad" };
const TAKE_TONES = { kept: "good", discarded: "warn", failed: "bad" };
const LOST = "The recorder may still be recording. Check it and the network.";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const buttons = [...$("buttons").children];
const tappedAt = {};
let view = null; // null while there is no connection
let summary = null;
let refusal = { until: 0 };

class Refused extends Error {}

async function ask(path, method = "GET") {
  const answer = await fetch(path, { method, signal: AbortSignal.timeout(LOST_MS) });
  if (!answer.ok) throw new Refused(await answer.text());
  return answer;
}

async function press(name) {
  try {
    await ask(`press/${name}?at=${view.at}`, "POST");
  } catch (error) {
    const text = error instanceof Refused ? error.message : "That tap may not have reached the recorder.";
    refusal = { level: "error", text, until: performance.now() + 5000 };
  }
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Reuses elements: a tap is lost if its element is replaced under the finger.
function fill(id, tag, rows) {
  const holder = $(id);
  while (holder.children.length > rows.length) holder.lastChild.remove();
  rows.forEach(([className, ...cells], n) => {
    const row = holder.children[n] ?? holder.appendChild(document.createElement(tag));
    row.className = className;
    cells.forEach((text, m) => write(row.children[m] ?? row.appendChild(document.createElement("span")), text));
  });
}

function showBanner({ headline, remark, tone }) {
  write($("headline"), headline);
  write($("remark"), remark);
  $("sign").dataset.tone = tone;
  document.title = `${headline} · Recorder`;
}

function showButtons() {
  const { state, intervening, takes } = view;
  const open = state === "recording" || state === "asking";
  const judging = open || (state === "idle" && view.countdown_s !== null && takes.length > 0);
  const enabled = {
    start_or_save: open || state === "idle",
    undo: state !== "finishing" && takes.length > 0,
    subtask: state === "recording",
    intervention: state === "recording",
    finish: state !== "finishing",
  };
  const labels = {
    start_or_save: open ? "Save" : "Start",
    intervention: intervening ? "End intervention" : "Intervene",
    finish: state === "asking" ? "Set aside" : "Finish",
  };
  for (const button of buttons) {
    const { action } = button.dataset;
    button.disabled = !(enabled[action] ?? judging);
    if (labels[action]) write(button, labels[action]);
    if (action === "intervention") button.setAttribute("aria-pressed", intervening);
  }
}

function streamRow({ name, state, required, rate_hz, stale, problem }) {
  const reading = state === "ok" ? (rate_hz === null ? "ok" : `${rate_hz.toFixed(0)} Hz`) : state.toUpperCase();
  const tone = state === "ok" && !problem ? "good" : state !== "ok" && required ? "bad" : "warn";
  return [`row ${tone}`, name, [reading, stale && `${stale} stale`, problem].filter(Boolean).join(" · ")];
}

function show() {
  const { tasks, takes, wanted, disk_minutes: disk } = view;
  showBanner(view.sign);
  showButtons();
  labelCameras(view);
  write($("task"), view.task);
  fill("tasks", "button", tasks.map((task) => ["", task.text, `${task.episodes}${task.target ? ` / ${task.target}` : ""}`]));
  tasks.forEach((task, n) => $("tasks").children[n].setAttribute("aria-pressed", task.is_next));
  fill("streams", "p", view.streams.map(streamRow));
  write($("gauges"), [
    wanted ? `${wanted[0]} of ${wanted[1]} kept` : counted(view.episodes, "episode"),
    disk !== null && `disk for ${disk < 120 ? `${Math.round(disk)} min` : `${Math.round(disk / 60)} h`}`,
    `${view.backlog_s.toFixed(1)} s to encode`,
  ].filter(Boolean).map((gauge) => gauge.replaceAll(" ", "\u00a0")).join(" · "));
  $("history").hidden = !takes.length;
  fill("takes", "p", [...takes].reverse().map(({ number, seconds, state, reason }) => [
    `row ${TAKE_TONES[state] ?? "dim"}`, `${number} · ${clock(Math.floor(seconds))}`, reason ? `${state}: ${reason}` : state,
  ]));
  const notices = refusal.until > performance.now() ? [refusal, ...view.notices] : view.notices;
  fill("notices", "p", notices.map(({ level, text }) => [`banner ${LEVELS[level]}`, text]));
}

function showGone(why) {
  view = null;
  showBanner(summary ? { headline: "FINISHED", remark: summary, tone: "grey" } : { headline: "NO CONNECTION", remark: why, tone: "lost" });
  for (const button of buttons) button.disabled = true;
  fill("notices", "p", []);
  $("sure").close();
}

async function followState() {
  for (;;) {
    if (!document.hidden) {
      try {
        view = await (await ask("state")).json();
        summary = view.summary;
        summary ? showGone() : show();
      } catch (error) {
        showGone(error instanceof Refused ? error.message : LOST);
      }
      document.body.classList.toggle("lost", !view);
      $("tasks").inert = !view;
    }
    await sleep(view ? POLL_MS : 1000);
  }
}

async function followImages() {
  for (;;) {
    if (view?.cameras.length && !document.hidden) await refreshImages(ask).catch(() => sleep(1000));
    else await sleep(POLL_MS);
  }
}

$("buttons").addEventListener("click", ({ target, timeStamp }) => {
  const { action } = target.dataset;
  const repeated = timeStamp - tappedAt[action] < DOUBLE_TAP_MS;
  tappedAt[action] = timeStamp;
  if (!action || repeated || !view) return;
  if (action === "finish" && view.state !== "asking") $("sure").showModal();
  else press(action);
});
$("tasks").addEventListener("click", ({ target }) => {
  const number = [...$("tasks").children].indexOf(target.closest("button")) + 1;
  if (number) press(`task_${number}`);
});
$("stay").addEventListener("click", () => $("sure").close());
$("leave").addEventListener("click", ({ timeStamp }) => {
  if (timeStamp - tappedAt.finish < DOUBLE_TAP_MS / 2) return;
  $("sure").close();
  press("finish");
});
// A phone's last view is out of date when the phone wakes.
document.addEventListener("visibilitychange", () => document.hidden && showGone("Reconnecting."));

followState();
followImages();
