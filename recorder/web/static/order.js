// Which episodes are listed, and in which order. Once the user works through a list, it holds still.
import { $ } from "./dom.js";
import { acrossReloads } from "./memory.js";
import { ask } from "./store.js";

const NOTHING = { query: null, ids: [], headings: {}, notes: [], provisional: false };
const form = $("filters");
let held = acrossReloads("order", () => held);
let where = "";

/** `fresh` is the server's order. `order` is the one that is shown. */
export let fresh = NOTHING;
export let order = NOTHING;

export const isBehind = () => order.ids.join() !== fresh.ids.join() || JSON.stringify(order.headings) !== JSON.stringify(fresh.headings);
export const hold = () => order.query === query() && (held = order);
export const release = () => (held = null);
export const forget = (ids) => (order.ids = order.ids.filter((id) => !ids.includes(id)));

/** Without the defaults. A condition counts once it is entered, because half of one is an error. */
function query() {
  const isGiven = ([name, value]) => value && value !== form.elements[name].options?.[0].value;
  return `${new URLSearchParams(Object.entries({ ...Object.fromEntries(new FormData(form)), where }).filter(isGiven))}`;
}

export const writeAddress = () => history.replaceState(null, "", `${location.pathname}${query() && "?"}${query()}${location.hash}`);

function withNewcomers(old) {
  const known = new Set(old.ids);
  const added = fresh.ids.filter((id) => !known.has(id));
  const heading = added.length && Object.keys(old.headings).length && { [added[0]]: "Added since the list was sorted" };
  return { ...old, ids: [...old.ids, ...added], headings: { ...old.headings, ...heading } };
}

export async function load() {
  const asked = query();
  try {
    fresh = { ...(await ask(`api/order?${asked}`)), query: asked };
  } catch (error) {
    if (asked !== order.query) order = fresh = NOTHING; // otherwise the old list would pass for the new one
    throw error;
  }
  order = held?.query === asked ? withNewcomers(held) : fresh;
}

export function onQuery(listener) {
  function changed({ type, target }) {
    if ((type === "change") !== (target.name === "where") && target.value) return;
    const before = new URLSearchParams(location.search).toString();
    if (target.name === "where") where = target.value.trim();
    if (query() === before) return;
    writeAddress();
    listener();
  }
  form.oninput = form.onchange = changed;
}

form.onsubmit = (event) => event.preventDefault();
for (const [name, value] of new URLSearchParams(location.search)) {
  const control = form.elements.namedItem(name);
  if (control && (!control.options || [...control.options].some((option) => option.value === value))) control.value = value;
}
where = form.elements.where.value;
