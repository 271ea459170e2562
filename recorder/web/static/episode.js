// The open episode: its heading, player and timeline.
import { $, el, numberOf } from "./dom.js";
import { acrossReloads } from "./memory.js";
import { Player } from "./player.js";
import { chipsOf } from "./rows.js";
import { ask, chosenId, episodePath, loader, state } from "./store.js";
import * as timeline from "./timeline.js";
import * as windows from "./windows.js";

export let episode = null;
export let player = null;
let answered = null; // the id that was last shown, or failed to load
let drawnAt = null; // the dataset's stamp when the timeline was drawn
let drawn = null;
let resumed = acrossReloads("frame", () => episode && { id: episode.id, frame: player.frame });

export const isOpening = () => chosenId() !== answered;

/** If loading it again fails, the episode stays on show, since the user may be typing in it. */
export const load = loader($("episode-error"), async () => {
  const id = chosenId();
  if (episode?.id !== id) player?.seek(player.frame);
  let fresh = episode?.id === id ? episode : null;
  try {
    fresh = id && (await ask(episodePath(id)));
  } finally {
    if (id === chosenId()) {
      show(fresh);
      answered = id;
      loadTimeline();
      $("episode").dispatchEvent(new Event("opened"));
    }
  }
});

function show(fresh) {
  const old = episode;
  const isSame = fresh && old?.id === fresh.id;
  if (!isSame && $("labels").contains(document.activeElement)) document.activeElement.blur(); // saves what was typed
  episode = fresh;
  $("episode").hidden = !fresh;
  if (!isSame) windows.showOf(null);
  if (!isSame || JSON.stringify(old.cameras) !== JSON.stringify(fresh.cameras)) {
    const frame = isSame ? player.frame : fresh && resumed?.id === fresh.id ? resumed.frame : 0;
    player?.close();
    player = fresh && new Player(fresh, (at) => (timeline.moveCursor(at, fresh.frames), windows.moveTo(at)));
    player?.seek(frame);
    resumed = null;
  }
  if (!fresh) return;
  $("title").textContent = `Episode ${numberOf(fresh)}`;
  $("facts").replaceChildren(...chipsOf(fresh), el("span.dim", null, [fresh.operator, fresh.id].filter(Boolean).join(" · ")));
  if (isSame) {
    timeline.drawSubtasks(fresh);
  } else {
    drawn = drawnAt = null;
    timeline.draw(fresh, null);
  }
  $("episode").dispatchEvent(new Event("shown"));
}

const loadTimeline = loader($("timeline-error"), async () => {
  if (!episode || drawnAt === state.stamp) return;
  const [{ id }, { stamp }] = [episode, state];
  const series = await ask(`${episodePath(id)}/timeline`);
  if (episode?.id !== id) return;
  const text = JSON.stringify(series);
  if (text !== drawn) timeline.draw(episode, series);
  [drawn, drawnAt] = [text, stamp];
  windows.showOf(series.has_windows ? id : null);
});

export function changeSpeed(by) {
  const speed = $("speed");
  if (speed.options[speed.selectedIndex + by]) speed.selectedIndex += by;
}

$("play").onclick = $("cameras").onclick = () => player.toggle();
$("back").onclick = () => player.seek(player.frame - 1);
$("forward").onclick = () => player.seek(player.frame + 1);
document.addEventListener("visibilitychange", () => player?.seek(player.frame)); // a hidden page could not stop at the end
