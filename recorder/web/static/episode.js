// The open episode: its heading, player and timeline.
import { $, el, numberOf } from "./dom.js";
import { chipsOf } from "./list.js";
import { Player } from "./player.js";
import { ask, episodePath, state } from "./store.js";
import * as timeline from "./timeline.js";

export let episode = null;
export let player = null;
let wanted = null;
let answered = null; // the id that was last shown, or failed to load
let asked = 0;
let drawnAt = null; // the dataset's stamp when the timeline was drawn
let drawn = null;

export const chosenId = () => decodeURIComponent(location.hash.match(/^#\/episode\/(.+)/)?.[1] ?? "") || null;
export const isOpening = () => chosenId() !== answered;

export async function open(id) {
  wanted = id;
  if (episode?.id !== id) player?.seek(player.frame);
  await load();
}

export async function load() {
  const turn = ++asked;
  let fresh = null;
  try {
    fresh = wanted && (await ask(episodePath(wanted)));
  } finally {
    if (turn === asked) {
      show(fresh);
      answered = wanted;
      $("episode").dispatchEvent(new Event("opened"));
    }
  }
  if (fresh && turn === asked && drawnAt !== state.stamp) await loadTimeline(fresh.id, state.stamp);
}

function show(fresh) {
  const old = episode;
  const isSame = fresh && old?.id === fresh.id;
  if (!isSame && $("labels").contains(document.activeElement)) document.activeElement.blur(); // saves what was typed
  episode = fresh;
  $("episode").hidden = !fresh;
  if (!isSame || JSON.stringify(old.cameras) !== JSON.stringify(fresh.cameras)) {
    const frame = isSame ? player.frame : 0;
    player?.close();
    player = fresh && new Player(fresh, (at) => timeline.moveCursor(at, fresh.frames));
    player?.seek(frame);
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

async function loadTimeline(id, stamp) {
  const series = await ask(`${episodePath(id)}/timeline`);
  if (episode?.id !== id) return;
  const text = JSON.stringify(series);
  if (text !== drawn) timeline.draw(episode, series);
  [drawn, drawnAt] = [text, stamp];
}

export function changeSpeed(by) {
  const speed = $("speed");
  if (speed.options[speed.selectedIndex + by]) speed.selectedIndex += by;
}

$("play").onclick = $("cameras").onclick = () => player.toggle();
$("back").onclick = () => player.seek(player.frame - 1);
$("forward").onclick = () => player.seek(player.frame + 1);
document.addEventListener("visibilitychange", () => player?.seek(player.frame)); // a hidden page could not stop at the end
