// The camera previews. The next set is requested after the previous set is drawn.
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
    const trouble = state !== "ok" ? state : shown[n] ? "" : "no image";
    holder.children[n].classList.toggle("down", Boolean(trouble));
    holder.children[n].lastChild.textContent = trouble ? `${name}: ${trouble}` : name;
  });
}

export async function refreshImages(ask) {
  try {
    const answer = await ask("images");
    const all = await answer.blob();
    let end = 0;
    const lengths = JSON.parse(answer.headers.get("Image-Lengths"));
    const jpegs = lengths.map((length) => all.slice(end, (end += length), "image/jpeg"));
    shown = (await Promise.all(jpegs.map((jpeg) => jpeg.size && createImageBitmap(jpeg)))).map(draw); // all at once
  } catch (error) {
    shown = [];
    throw error;
  }
}

function draw(image, n) {
  const canvas = holder.children[n]?.firstChild;
  if (!canvas || !image) return false;
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").drawImage(image, 0, 0);
  image.close();
  return true;
}
