import { $, clock, count, counted, el, percent } from "./dom.js";
import { ask, loader, state } from "./store.js";

const MOST_BARS = 50;
const HEALTH = ["stale_rows", "lost", "rejected", "dropped", "clock_steps", "episodes"];

const panel = (title, content, otherwise) =>
  el("section.panel", null, el("h2", null, title), content || el("p.dim", null, otherwise));
const duration = (hours) =>
  hours >= 1 ? `${hours.toFixed(1)} h` : hours >= 1 / 60 ? `${(hours * 60).toFixed(1)} min` : `${Math.round(hours * 3600)} s`;
const figure = (value, label) => el("div.panel.figure", null, el("strong", null, value), el("p.dim", null, label));

function bars(pairs, tone) {
  const bar = ([name, number]) =>
    el("div.bar", null, el("span", null, name || "No task"), el("b", null, count(number)),
      el(`i.${tone}`, { style: { width: percent(number, pairs[0][1]) } }));
  const more = pairs.length > MOST_BARS && el("p.dim", null, `and ${count(pairs.length - MOST_BARS)} more`);
  return pairs.length && el("div.bars", null, pairs.slice(0, MOST_BARS).map(bar), more);
}

function histogram({ counts, edges }) {
  const column = (number, n) =>
    el("i", {
      title: `${counted(number, "episode")} of ${clock(edges[n], 1)} to ${clock(edges[n + 1], 1)}`,
      style: { height: percent(number, Math.max(...counts)) },
    });
  const axis = [0, 0.5, 1].map((share) => el("span", null, clock(share * edges.at(-1), 1)));
  return el("div", null, el("div.histogram", null, counts.map(column)), el("div.axis.dim", null, axis));
}

function health(streams) {
  const heads = ["stream", ...HEALTH].map((name) => el("th", null, name === "episodes" ? "episodes hit" : name.replace("_", " ")));
  const rows = Object.entries(streams).map(([name, counts]) =>
    el("tr", null, el("td", null, name), HEALTH.map((key) => el(counts[key] ? "td.warn" : "td.dim", null, count(counts[key])))),
  );
  return rows.length && el("div.scrolls", null, el("table", null, el("tr", null, heads), rows));
}

function success({ successes, failures, unmarked, success_rate: rate, success_interval: interval }) {
  const whole = (share) => `${Math.round(100 * share)}%`;
  if (rate === null) return figure("–", failures ? `${count(failures)} failed, none marked a success` : "none judged yet");
  const rest = unmarked ? `; ${count(unmarked)} unmarked` : "";
  return figure(whole(rate), `succeeded, of ${count(successes + failures)} (${interval.map(whole).join(" to ")})${rest}`);
}

export const load = loader($("overview-error"), async () => {
  const facts = await ask("api/overview");
  const checked = state.final ? "" : ` (${count(state.inspected)} of ${count(state.episodes)} checked)`;
  $("overview").replaceChildren(
    el(
      "div.figures",
      null,
      figure(count(facts.kept), "episodes kept"),
      figure(count(facts.discards.reduce((sum, [, number]) => sum + number, 0)), "discarded"),
      figure(duration(facts.hours), `${count(facts.frames)} frames`),
      success(facts),
    ),
    panel("Episodes per task", bars(facts.tasks, "plain"), "None is kept."),
    panel("Episodes per operator", bars(facts.operators, "plain"), "No operator was recorded."),
    panel(`Lengths, median ${clock(facts.lengths.median, 1)}`, facts.kept && histogram(facts.lengths), "None is kept."),
    panel("Discard reasons", bars(facts.discards, "bad"), "Nothing is discarded."),
    panel(`Quality warnings${checked}`, bars(facts.warnings, "warn"), state.final ? "None." : "None so far."),
    panel("Stream health", health(facts.health), facts.recorded ? "No stream had a problem." : "Only recorder record measures it."),
  );
});
