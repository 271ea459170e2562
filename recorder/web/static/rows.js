// An episode as a row of the list, and the words for its state.
import { clock, el, numberOf } from "./dom.js";
import { episodePath, linkTo } from "./store.js";

const isWaiting = ({ reason, verdict }) => reason !== verdict;
export const titleOf = (row) => (row.aside ? numberOf(row) : `#${row.number}`);

export function discardLabel(rows) {
  if (!rows.length || rows.some(({ verdict }) => verdict === null)) return rows.length && rows.every(isWaiting) ? "Do not restore" : "Discard";
  return rows.every(isWaiting) ? "Do not discard" : "Restore";
}

export function verdictChips(row) {
  return [
    isWaiting(row) && el("span.chip.waiting", null, row.verdict ? "to discard" : "to restore"),
    row.reason !== null && el("span.chip.bad", null, `discarded: ${row.reason}`),
    row.success === true && el("span.chip.good", null, "success"),
    row.success === false && el("span.chip.bad", null, "failure"),
  ].filter(Boolean);
}

export function chipsOf(row) {
  const verdicts = verdictChips(row);
  return [
    ...(verdicts.length ? verdicts : [el("span.chip.dim", null, "kept")]),
    row.quality !== null && el("span.chip.dim", null, `quality ${row.quality.toFixed(2)}`),
    ...row.damage.map((text) => el("span.chip.bad", null, text)),
    ...row.warnings.map((text) => el("span.chip.warn", null, text)),
    !row.checked && el("span.unchecked", null, "checking…"),
  ].filter(Boolean);
}

function thumbnailOf(row) {
  const image = el("img", { loading: "lazy", alt: "", src: `${episodePath(row.id)}/thumbnail` });
  image.onerror = () => image.remove();
  return el("div.thumbnail", null, image);
}

/** One of the two views that list.js draws. The other is in grid.js. */
export const asRows = {
  name: "list",
  pageSize: 20,
  create: (row) => el("a.row", { href: linkTo(row.id) }, row.filmed && thumbnailOf(row), el("div")),
  update(node, row) {
    const about = [titleOf(row), clock(row.seconds), row.operator, row.note && "has a note"];
    node.classList.toggle("discarded", row.reason !== null);
    node.lastChild.replaceChildren(
      el("p.task", { title: row.task }, row.task || "No task"),
      el("p.about", null, about.filter(Boolean).join(" · ")),
      el("div.chips", null, chipsOf(row)),
    );
  },
};
