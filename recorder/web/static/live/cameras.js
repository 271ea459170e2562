// The camera previews, and over them the task's usual first image. Each set is asked for after the last is drawn.
import { $, el } from "../dom.js";
import { ask } from "./connection.js";
import { write } from "./rows.js";
import { buttonsMoved } from "./taps.js";

const holder = $("cameras");
const toggle = $("overlay");
let names = [];
let shown = [];
let overlay = { shown: [] };

export const wantsOverlay = () => toggle.checked;

export function showCameras(view) {
  if (JSON.stringify(view.cameras) !== JSON.stringify(names)) {
    if (holder.dataset.seen) buttonsMoved();
    [names, shown, overlay] = [view.cameras, [], { shown: [] }];
    holder.replaceChildren(...names.map(() => el("figure", null, el("canvas.now"), el("canvas.usual"), el("figcaption"))));
    toggle.parentNode.hidden = !names.length;
  }
  holder.dataset.seen = true;
  names.forEach((name, n) => {
    const state = view.streams.find((stream) => stream.name === name)?.state ?? "ok";
    const trouble = state !== "ok" ? state : shown[n] ? "" : "no image";
    const isOverlaid = Boolean(!trouble && view.overlay && view.overlay === overlay.version && overlay.shown[n]);
    holder.children[n].classList.toggle("down", Boolean(trouble));
    holder.children[n].classList.toggle("overlaid", isOverlaid);
    write(holder.children[n].lastChild, trouble ? `${name}: ${trouble}` : isOverlaid ? `${name} + usual start` : name);
  });
}

export async function refreshImages() {
  try {
    shown = await drawAll("images", ".now");
  } catch (error) {
    shown = [];
    throw error;
  }
}

export async function refreshOverlay(version) {
  if (!version || version === overlay.version) return;
  overlay = { version, shown: await drawAll(`overlay?version=${version}`, ".usual") };
}

/** Returns, for each camera, whether it has an image. */
async function drawAll(path, selector) {
  const answer = await ask(path);
  const all = await answer.blob();
  let end = 0;
  const lengths = JSON.parse(answer.headers.get("Image-Lengths"));
  const jpegs = lengths.map((length) => all.slice(end, (end += length), "image/jpeg"));
  const images = await Promise.all(jpegs.map((jpeg) => jpeg.size && createImageBitmap(jpeg)));
  return images.map((image, n) => draw(image, holder.children[n]?.querySelector(selector))); // all at once
}

function draw(image, canvas) {
  if (!canvas || !image) return false;
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  image.close();
  return true;
}

try {
  toggle.checked = localStorage.getItem("overlay") !== "false";
  toggle.addEventListener("change", () => localStorage.setItem("overlay", toggle.checked));
} catch {
  // The browser blocks storage, so the choice lasts until a reload.
}
