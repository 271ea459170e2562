// Chooses the view from the address, and brings it up to date when the dataset changes.
import "./clicks.js";
import { $, say } from "./dom.js";
import * as episode from "./episode.js";
import { goBy } from "./keys.js";
import * as list from "./list.js";
import { writeAddress } from "./order.js";
import * as overview from "./overview.js";
import * as pending from "./pending.js";
import { chosenId, isGrid, onChange, poll, state } from "./store.js";

const isOverview = () => location.hash === "#/overview";

function showView() {
  $("empty").hidden = state.episodes !== 0;
  $("browse").hidden = !state.episodes || isOverview();
  $("overview").hidden = !state.episodes || !isOverview();
  $("browse").classList.toggle("open", chosenId() !== null);
  const current = isOverview() ? "to-overview" : isGrid() ? "to-grid" : "to-list";
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.id === current ? "page" : null;
  if (!isOverview()) say($("overview-error"), null);
  return Promise.all([episode.load(), state.episodes && isOverview() && overview.load()]);
}

onChange(async () => {
  document.title = `${state.name} · Review`;
  $("name").textContent = state.name;
  say($("read-only"), state.read_only && `Read-only. ${state.read_only}`);
  pending.show();
  await Promise.all([list.load(), showView()]);
  list.openOne();
});

addEventListener("hashchange", () => {
  writeAddress(); // an older entry of the history may have other filters
  showView();
  list.follow();
  if (chosenId()) scrollTo(0, 0);
});

$("next").onclick = () => goBy(1);
$("previous").onclick = () => goBy(-1);
poll();
