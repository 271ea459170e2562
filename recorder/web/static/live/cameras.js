// The cameras' pictures. Each is asked for once the one before is on the screen.
import { $, el } from "../dom.js";

const holder = $("cameras");
let names = [];
let shown = [];

export function labelCameras(view) {
  if (JSON.stringify(view.cameras) !== JSON.stringify(names)) {
    names = view.cameras;
    holder.replaceChildren(...names.map(() => el("figure", null, el("canvas"), el("figcaption"))));
  }
  names.forEach((name, n) => {
    const state = view.streams.find((stream) => stream.name === name)?.state ?? "ok";
    const trouble = state !== "ok" ? state : shown[n] ? "" : "no picture";
    holder.children[n].classList.toggle("down", Boolean(trouble));
    holder.children[n].lastChild.textContent = trouble ? `${name}: ${trouble}` : name;
  });
}

export async function refreshPictures(ask) {
  try {
    const answer = await ask("pictures");
    const all = await answer.blob();
    let end = 0;
    const lengths = JSON.parse(answer.headers.get("Picture-Lengths"));
    const jpegs = lengths.map((length) => all.slice(end, (end += length), "image/jpeg"));
    shown = (await Promise.all(jpegs.map((jpeg) => jpeg.size && createImageBitmap(jpeg)))).map(draw); // all at once
  } catch (error) {
    shown = [];
    throw error;
  }
}

function draw(picture, n) {
  const canvas = holder.children[n]?.firstChild;
  if (!canvas || !picture) return false;
  Object.assign(canvas, { width: picture.width, height: picture.height });
  canvas.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
  return true;
}
