// Chooses the view from the address, and brings it up to date when the dataset changes.
import { $, say } from "./dom.js";
import * as episode from "./episode.js";
import { goBy } from "./keys.js";
import * as list from "./list.js";
import * as overview from "./overview.js";
import * as pending from "./pending.js";
import { complain, hasFailed, linkTo, onChange, poll, state, undo } from "./store.js";

const wide = matchMedia("(min-width: 900px)");
const { chosenId } = episode;
const isOverview = () => location.hash === "#/overview";

async function showView() {
  const id = chosenId();
  $("empty").hidden = state.episodes !== 0;
  $("browse").hidden = !state.episodes || isOverview();
  $("overview").hidden = !state.episodes || !isOverview();
  $("browse").classList.toggle("open", id !== null);
  $("to-list").ariaCurrent = isOverview() ? null : "page";
  $("to-overview").ariaCurrent = isOverview() ? "page" : null;
  await Promise.all([episode.open(id), isOverview() && overview.load()]);
}

function openFirst() {
  if (wide.matches && !chosenId() && !isOverview() && list.firstId()) location.replace(linkTo(list.firstId()));
}

onChange(async () => {
  document.title = `${state.name} · Review`;
  $("name").textContent = state.name;
  say($("read-only"), state.read_only && `Read-only. ${state.read_only}`);
  pending.show();
  await Promise.all([list.load().then(openFirst), showView()]).catch(complain);
});

addEventListener("hashchange", () => {
  if (!hasFailed()) say($("error"), null);
  showView().catch(complain);
  if (chosenId()) list.choose(chosenId());
  if (chosenId() && !wide.matches) scrollTo(0, 0);
  openFirst();
});

$("undo").onclick = undo;
$("next").onclick = () => goBy(1);
$("previous").onclick = () => goBy(-1);
$("error").onclick = () => say($("error"), null);
list.choose(chosenId());
poll();
