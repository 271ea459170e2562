import { $, clock, count, el, numberOf, say } from "./dom.js";
import { ask, complain, episodePath, linkTo, pendingOf, state } from "./store.js";

let page = { rows: [], page: 0, pages: 1 };
let drawn = new Map(); // rows that have not changed keep their elements, and so their thumbnails
let chosen = null;
let place = 0; // index of the selected row, which an edit may filter out
let asked = 0;

export function chipsOf(row) {
  const move = pendingOf(row.id);
  return [
    move && el("span.chip.waiting", null, move.reason ? "to discard" : "to restore"),
    row.reason !== null && el("span.chip.bad", null, `discarded: ${row.reason}`),
    row.success === true && el("span.chip.good", null, "success"),
    row.success === false && el("span.chip.bad", null, "failure"),
    row.reason === null && row.success === null && !move && el("span.chip.dim", null, "kept"),
    ...(row.warnings?.map((warning) => el("span.chip.warn", null, warning)) ?? [el("span.unchecked", null, "checking…")]),
  ].filter(Boolean);
}

function rowOf(row, thumbnail) {
  const about = [row.aside ? numberOf(row) : `#${row.number}`, clock(row.seconds), row.operator, row.note && "has a note"];
  return el(
    row.reason === null ? "a.row" : "a.row.discarded",
    { href: linkTo(row.id) },
    thumbnail,
    el(
      "div",
      null,
      el("p.task", { title: row.task }, row.task || "No task"),
      el("p.about", null, about.filter(Boolean).join(" · ")),
      el("div.chips", null, chipsOf(row)),
    ),
  );
}

function thumbnailOf(row) {
  if (!row.filmed) return null;
  const image = el("img", { loading: "lazy", alt: "", src: `${episodePath(row.id)}/thumbnail` });
  image.onerror = () => image.remove();
  return el("div.thumbnail", null, image);
}

export async function load(number = page.page) {
  const turn = ++asked;
  const query = { text: $("search").value, show: $("show").value, sort: $("sort").value, page: number };
  page.page = number;
  const fresh = await ask(`api/episodes?${new URLSearchParams(query)}`);
  if (turn !== asked) return;
  page = fresh;
  drawn = new Map(
    page.rows.map((row) => {
      const key = JSON.stringify([row, pendingOf(row.id)]);
      const old = drawn.get(row.id);
      const thumbnail = old?.thumbnail ?? thumbnailOf(row);
      return [row.id, old?.key === key ? old : { key, thumbnail, node: rowOf(row, thumbnail) }];
    }),
  );
  const nodes = [...drawn.values()].map(({ node }) => node);
  const nothing = page.provisional ? "None found so far." : "No episode matches.";
  $("rows").replaceChildren(...(nodes.length ? nodes : [el("p.nothing", null, nothing)]));
  $("pager").hidden = page.pages === 1;
  $("range").textContent = `${count(page.first + 1)}–${count(page.first + nodes.length)} of ${count(page.matches)}`;
  $("earlier").disabled = page.page === 0;
  $("later").disabled = page.page === page.pages - 1;
  const progress = `${count(state.inspected ?? 0)} of ${count(state.episodes ?? 0)}`;
  say($("provisional"), page.provisional && `Checked ${progress} for warnings. This list may still change.`);
  mark();
}

function mark() {
  for (const [id, { node }] of drawn) node.ariaCurrent = id === chosen ? "true" : null;
  if (drawn.has(chosen)) place = [...drawn.keys()].indexOf(chosen);
}

export function choose(id) {
  chosen = id;
  mark();
  drawn.get(id)?.node.scrollIntoView({ block: "nearest" });
}

export const firstId = () => page.rows[0]?.id;

/** Opens the next episode of the list, or with -1 the previous episode. */
export async function step(by) {
  let target = place + (drawn.has(chosen) || by < 0 ? by : 0);
  if (!page.rows[target]) {
    if (page.page + by < 0 || page.page + by >= page.pages) return;
    await load(page.page + by);
    target = by > 0 ? 0 : page.rows.length - 1;
  }
  if (!page.rows[target]) return;
  choose(page.rows[target].id);
  location.hash = linkTo(chosen);
}

function turnTo(number) {
  place = 0;
  load(number).then(() => [window, $("rows")].forEach((each) => each.scrollTo(0, 0)), complain);
}

$("filters").oninput = () => turnTo(0);
$("earlier").onclick = () => turnTo(Math.max(0, page.page - 1));
$("later").onclick = () => turnTo(page.page + 1);
