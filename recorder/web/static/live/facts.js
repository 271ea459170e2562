// Everything that the page only shows: the banner, the last take's fate, notices, streams and takes.
import { $, clock, counted, el } from "../dom.js";
import { fillRows, write } from "./rows.js";

const COMPLAINT_MS = 6000;
const LEVELS = { info: "", warning: "warn", error: "bad" };
const TAKE_TONES = { kept: "good", discarded: "warn", failed: "bad" };
const NO_FATE = { headline: "No take yet", tone: "dim", remark: "" };

const line = () => el("p");
let notices = [];
let complaint = { until: 0 };

/** Says why a tap did nothing. Null withdraws that. */
export function complain(text) {
  complaint = { level: "error", text, until: text ? performance.now() + COMPLAINT_MS : 0 };
  showNotices(notices);
  $("notices").scrollTop = 0;
}

export function showNotices(latest) {
  notices = latest;
  const all = complaint.until > performance.now() ? [complaint, ...notices] : notices;
  if (all[0]?.text !== $("notices").firstChild?.textContent) $("notices").scrollTop = 0;
  fillRows($("notices"), line, all.map(({ level, text }) => [`banner ${LEVELS[level]}`, text]));
}

export function showSign({ headline, remark, tone }) {
  write($("headline"), headline);
  write($("remark"), remark);
  $("sign").dataset.tone = tone;
  document.title = `${headline} · Recorder`;
}

/** `seenAt` is given once the fate may have changed unseen. */
export function showFate(fate, seenAt) {
  const { headline, tone, remark } = fate ?? NO_FATE;
  $("fate").className = `banner ${seenAt ? "dim" : tone}`;
  if (headline !== $("verdict").textContent) $("fate").scrollTop = 0;
  write($("verdict"), headline);
  write($("detail"), seenAt ? `As of ${seenAt.toLocaleTimeString()}.` : remark);
}

function streamRow({ name, state, required, rate_hz, stale, problem }) {
  const reading = state === "ok" ? (rate_hz === null ? "ok" : `${rate_hz.toFixed(0)} Hz`) : state.toUpperCase();
  const tone = state === "ok" && !problem ? "good" : state !== "ok" && required ? "bad" : "warn";
  return [`row ${tone}`, name, [reading, stale && `${stale} stale`, problem].filter(Boolean).join(" · ")];
}

export function showFacts(view) {
  const { state, takes, wanted, disk_minutes: disk } = view;
  write($("whose"), state === "recording" || state === "asking" ? "This take" : "Task");
  write($("task"), view.task);
  $("task").classList.toggle("above-buttons", view.tasks.length > 0);
  fillRows($("streams"), line, view.streams.map(streamRow));
  write($("gauges"), [
    wanted ? `${wanted[0]} of ${wanted[1]} kept` : counted(view.episodes, "episode"),
    disk !== null && `disk for ${disk < 120 ? `${Math.round(disk)} min` : `${Math.round(disk / 60)} h`}`,
    `${view.backlog_s.toFixed(1)} s to encode`,
  ].filter(Boolean).map((gauge) => gauge.replaceAll(" ", "\u00a0")).join(" · "));
  $("history").hidden = !takes.length;
  fillRows($("takes"), line, [...takes].reverse().map(({ number, seconds, state, reason }) => [
    `row ${TAKE_TONES[state] ?? "dim"}`, `${number} · ${clock(seconds)}`, reason ? `${state}: ${reason}` : state,
  ]));
}
