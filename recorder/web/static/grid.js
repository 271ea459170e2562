// Each take's first and last image, for each camera. The selected takes are judged together.
import { $, clock, count, el } from "./dom.js";
import * as edits from "./edits.js";
import { acrossReloads } from "./memory.js";
import { hold } from "./order.js";
import { discardLabel, titleOf, verdictChips } from "./rows.js";
import { episodePath, linkTo, state } from "./store.js";

let selected = new Set(acrossReloads("selected", () => [...selected]));
let camera = acrossReloads("camera", () => camera) ?? "";
let rows = []; // of the page that is shown. Only these can be selected
let opened = null; // the take whose tile gets the focus back
let anchor = null; // where a range of takes begins

const picks = () => [...$("rows").querySelectorAll(".pick")];
const isSuspect = (row) => row.damage.length + row.warnings.length > 0;
const isUnjudged = (row) => row.success === null && row.verdict === null;
const selectedRows = () => rows.filter(({ id }) => selected.has(id));

function select(chosen) {
  selected = new Set(chosen.map(({ id }) => id));
  if (selected.size) hold();
  picks().forEach((pick, n) => (pick.ariaPressed = selected.has(rows[n].id)));
  $("selected").textContent = `${count(selected.size)} selected`;
  for (const button of $("judging").querySelectorAll("button")) button.disabled = !selected.size || Boolean(state.read_only);
  $("discard-selected").firstChild.textContent = discardLabel(chosen);
}

function toggle(id, isRange) {
  const [from, to] = [anchor, id].map((each) => rows.findIndex((row) => row.id === each));
  const isBetween = (n) => from >= 0 && Math.min(from, to) <= n && n <= Math.max(from, to);
  select(rows.filter((row, n) => (isRange ? selected.has(row.id) || n === to || isBetween(n) : selected.has(row.id) !== (n === to))));
  anchor = id;
}

export const selectUnjudged = () => select(rows.filter(isUnjudged));
export const selectSuspects = () => select(rows.filter((row) => isUnjudged(row) && isSuspect(row)));
export const selectEvery = () => select(rows);
export const selectNone = () => select([]);

/** The selection is used up at once, so that the next keys cannot reach it. If the edit fails, it comes back. */
function withSelected(action) {
  const chosen = selectedRows();
  if (!chosen.length) return;
  selectNone();
  const isChosen = (row) => chosen.some(({ id }) => id === row.id);
  action(chosen).then((isSaved) => isSaved || selected.size || select(rows.filter(isChosen)));
}

export const judge = (success) => withSelected((chosen) => edits.judge(chosen, success));
export const toggleDiscard = () => withSelected((chosen) => edits.toggleDiscard(chosen, $("selected-reason").value));

/** Moves the focus by a tile, or by a line of tiles. With `extend`, the tiles on the way are selected. */
export function move(across, down, extend) {
  const all = picks();
  const from = all.indexOf(document.activeElement);
  const boxes = all.map((pick) => pick.getBoundingClientRect());
  let to = from < 0 ? boxes.findIndex(({ top }) => top >= Math.max(0, $("rows").getBoundingClientRect().top)) : from + across;
  if (from >= 0 && down) {
    const distance = (n) => 1000 * Math.abs(boxes[n].top - boxes[from].top) + Math.abs(boxes[n].left - boxes[from].left);
    to = [...boxes.keys()].filter((n) => (boxes[n].top - boxes[from].top) * down > 1).sort((a, b) => distance(a) - distance(b))[0];
  }
  if (!all[to]) return;
  all[to].focus();
  if (extend && from >= 0) {
    anchor = rows[from].id;
    toggle(rows[to].id, true);
  }
}

function endsOf(row, { key, name, size }) {
  const src = `${episodePath(row.id)}/ends?${new URLSearchParams({ camera: key })}`;
  const image = el("img", { loading: "lazy", draggable: false, alt: `First and last image of ${name}`, src });
  image.onload = image.onerror = ({ type }) => image.classList.toggle("missing", type === "error");
  const figure = el("span.ends", { style: { aspectRatio: `${2 * size[0]} / ${size[1]}` } }, image, el("i"), el("i"));
  figure.dataset.camera = key;
  return figure;
}

function showCameras() {
  const options = [{ key: "", name: "All cameras" }, ...state.cameras];
  if (!options.some(({ key }) => key === camera)) camera = "";
  if ($("camera").length !== options.length) $("camera").replaceChildren(...options.map(({ key, name }) => new Option(name, key)));
  [$("camera").value, $("camera").hidden] = [camera, state.cameras.length < 2];
  for (const ends of $("rows").querySelectorAll(".ends")) ends.hidden = camera && ends.dataset.camera !== camera;
}

export const asTiles = {
  name: "grid",
  pageSize: 100,
  create(row) {
    const pictures = state.cameras.map((each) => endsOf(row, each));
    const pick = el("button.pick", null, pictures.length ? pictures : el("span.dim", null, "No cameras"));
    pick.onclick = ({ shiftKey }) => toggle(row.id, shiftKey);
    pick.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      opened = row.id;
      location.hash = linkTo(row.id);
    };
    return el("div.tile", null, pick, el("div.caption"));
  },
  update(node, row) {
    const concerns = [...row.damage, ...row.warnings];
    const tone = row.damage.length ? "damaged" : row.odd.length ? "odd" : concerns.length ? "warned" : "";
    node.className = `tile ${tone} ${row.verdict === null ? "" : "discarded"}`;
    node.title = [row.task, ...concerns].join("\n");
    node.firstChild.ariaLabel = `Select ${titleOf(row)}`;
    for (const ends of node.querySelectorAll(".ends")) {
      const isOdd = (isLast) => row.odd.some((each) => each.camera === ends.dataset.camera && each.is_last === isLast);
      ends.querySelectorAll("i").forEach((half, n) => half.classList.toggle("odd", isOdd(n === 1)));
      const missing = ends.querySelector(".missing");
      if (missing && !row.damage.length) missing.setAttribute("src", missing.getAttribute("src")); // it may be back
    }
    const link = el("a", { href: linkTo(row.id), title: "Open this episode" }, `${titleOf(row)} ›`);
    node.lastChild.replaceChildren(
      el("p", null, link, el("span.dim", null, clock(row.seconds)), verdictChips(row)),
      el(`p.${row.damage.length ? "bad" : concerns.length ? "warn" : "dim"}`, null, concerns.join("; ") || row.task),
    );
  },
  shown(fresh) {
    rows = fresh;
    select(selectedRows());
    showCameras();
    picks()[rows.findIndex(({ id }) => id === opened)]?.focus({ preventScroll: true });
    opened = null;
  },
};

$("camera").onchange = () => {
  camera = $("camera").value;
  showCameras();
};
$("select-suspects").onclick = selectSuspects;
$("select-unjudged").onclick = selectUnjudged;
$("select-every").onclick = selectEvery;
$("select-none").onclick = selectNone;
$("succeed-selected").onclick = () => judge(true);
$("fail-selected").onclick = () => judge(false);
$("clear-selected").onclick = () => judge(null);
$("discard-selected").onclick = toggleDiscard;
