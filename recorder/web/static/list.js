// Draws one page of the order, as rows or as the grid's tiles, and keeps the user's place in it.
import { $, clamp, count, counted, el, say } from "./dom.js";
import { asTiles } from "./grid.js";
import { acrossReloads } from "./memory.js";
import * as orders from "./order.js";
import { asRows } from "./rows.js";
import { ask, chosenId, isGrid, linkTo, loader, state } from "./store.js";

const wide = matchMedia("(min-width: 900px)");
const scroller = () => (wide.matches ? $("rows") : document.scrollingElement);
const START = { page: 0, top: 0 };
const places = acrossReloads("places", () => places) ?? { list: { ...START }, grid: { ...START } };
let view = null; // as it is drawn
let drawn = new Map(); // each episode keeps its element, and so its images and the focus
let last = acrossReloads("last", () => last) ?? chosenId(); // the episode that was opened last
let isOrderDue = true;
let sought = chosenId(); // the episode to bring into view

const wanted = () => (isGrid() ? asTiles : asRows);
const pages = () => Math.max(1, Math.ceil(orders.order.ids.length / wanted().pageSize));

async function rowsOfPage() {
  const { name, pageSize } = wanted();
  const [place, { ids }] = [places[name], orders.order];
  if (ids.includes(sought)) place.page = Math.floor(ids.indexOf(sought) / pageSize);
  place.page = clamp(place.page, 0, pages() - 1);
  const shown = ids.slice(place.page * pageSize, (place.page + 1) * pageSize);
  const { rows } = shown.length ? await ask(`api/episodes?${new URLSearchParams(shown.map((id) => ["id", id]))}`) : { rows: [] };
  orders.forget(shown.filter((id) => !rows.some((row) => row.id === id)));
  return rows;
}

const draw = loader($("list-error"), async () => {
  if (!state.episodes) return;
  try {
    if (isOrderDue) {
      isOrderDue = false;
      await orders.load();
    }
  } catch (error) {
    isOrderDue = true;
    if (!orders.order.ids.length) show([], wanted());
    throw error;
  }
  const next = wanted();
  const rows = await rowsOfPage();
  if (next === wanted()) show(rows, next);
});

function show(rows, next) {
  const isNewView = view !== next;
  if (isNewView) [view, drawn] = [next, new Map()];
  drawn = new Map(rows.map((row) => [row.id, drawnAnew(row)]));
  const { headings, query, provisional } = orders.order;
  const nodes = [...drawn].flatMap(([id, { node, heading }]) => {
    if (!Object.hasOwn(headings, id)) return [node];
    heading.textContent = headings[id];
    return [heading, node];
  });
  if (!nodes.length && query !== null) nodes.push(el("p.nothing", null, provisional ? "None found so far." : "No episode matches."));
  const { children } = $("rows");
  if (nodes.length !== children.length || nodes.some((node, n) => node !== children[n])) $("rows").replaceChildren(...nodes);
  $("browse").classList.toggle("grid", view === asTiles);
  view.shown?.(rows);
  showPager();
  for (const [id, { node }] of drawn) node.ariaCurrent = id === chosenId() ? "true" : null;
  if (isNewView) scroller().scrollTo(0, places[view.name].top);
  drawn.get(sought)?.node.scrollIntoView({ block: "nearest" });
  if (drawn.has(sought) || !orders.order.ids.includes(sought)) sought = null;
}

function drawnAnew(row) {
  const old = drawn.get(row.id);
  const entry = old?.frames === row.frames ? old : { node: view.create(row), heading: el("h2"), frames: row.frames };
  if (entry.text !== (entry.text = JSON.stringify(row))) view.update(entry.node, row);
  return entry;
}

function showPager() {
  const [{ page }, total] = [places[view.name], orders.order.ids.length];
  const first = page * view.pageSize;
  $("range").textContent = pages() > 1 ? `${count(first + 1)}–${count(first + drawn.size)} of ${count(total)}` : counted(total, "episode");
  $("earlier").disabled = page === 0;
  $("later").disabled = page === pages() - 1;
  $("reorder").hidden = !orders.isBehind();
  const isChecking = orders.fresh.provisional || (view === asTiles && state.inspected < state.episodes);
  const progress = `Checked ${count(state.inspected)} of ${count(state.episodes)}. More may be found.`;
  say($("provisional"), [isChecking && progress, ...orders.fresh.notes].filter(Boolean).join(" "));
}

export function load() {
  isOrderDue = true;
  return draw();
}

/** Turns to the open episode, or back to the last one. */
export async function follow() {
  last = chosenId() ?? last;
  sought = isGrid() ? null : last;
  if (view !== wanted()) {
    view = null;
    $("rows").replaceChildren();
    $("browse").classList.toggle("grid", isGrid());
  }
  await draw();
  openOne();
}

/** On a wide screen, an episode is always open beside the list. */
export function openOne(isAnew = false) {
  if (!wide.matches || view !== asRows || !drawn.size || (location.hash.slice(2) && !(isAnew && chosenId()))) return;
  location.replace(linkTo(drawn.has(last) && !isAnew ? last : drawn.keys().next().value));
}

/** Opens the next episode of the list, or with -1 the previous episode. */
export async function step(by) {
  if (orders.order.query === null) await draw();
  orders.hold();
  const { ids } = orders.order;
  const id = ids.includes(chosenId()) ? ids[ids.indexOf(chosenId()) + by] : drawn.keys().next().value;
  if (id) location.hash = linkTo(id);
}

export async function turn(by) {
  const place = places[wanted().name];
  if (place.page + by < 0 || place.page + by >= pages()) return;
  place.page += by;
  await draw();
  scroller().scrollTo(0, 0);
}

async function startAgain() {
  orders.release();
  last = null;
  Object.assign(places, { list: { ...START }, grid: { ...START } });
  await load();
  scroller().scrollTo(0, 0);
  openOne(true);
}

orders.onQuery(startAgain);
$("reorder").onclick = startAgain;
$("earlier").onclick = () => turn(-1);
$("later").onclick = () => turn(1);
addEventListener("scroll", () => view === wanted() && $("rows").checkVisibility() && (places[view.name].top = scroller().scrollTop), true);
