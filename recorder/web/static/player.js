// Keeps all cameras on one frame. The first video is the clock; without a video, the wall clock is used.
import { Stills, Video } from "./cameras.js";
import { $, clamp, clock, count, el } from "./dom.js";

export class Player {
  frame = 0;
  playing = false;

  constructor(episode, onFrame) {
    this.episode = episode;
    this.onFrame = onFrame;
    this.views = episode.cameras.map((camera, n) =>
      camera.video ? new Video(episode, camera, () => this.#fallBack(n)) : new Stills(episode, camera),
    );
    const figures = episode.cameras.map(({ name, size }, n) =>
      el("figure", { style: { aspectRatio: size.join("/") } }, this.views[n].node, el("figcaption", null, name)),
    );
    $("cameras").replaceChildren(...figures);
    $("cameras").dataset.count = figures.length;
  }

  /** Seeks to the frame and pauses. */
  seek(frame) {
    this.playing = false;
    cancelAnimationFrame(this.ticker);
    this.#moveTo(clamp(frame, 0, this.episode.frames - 1));
    for (const view of this.views) view.show(this.frame);
    $("play").textContent = "Play";
  }

  toggle() {
    if (this.playing) return this.seek(this.frame);
    if (this.frame === this.episode.frames - 1) this.seek(0);
    [this.playing, this.position, this.tickedAt] = [true, this.frame + 0.5, performance.now()];
    $("play").textContent = "Pause";
    this.#tick();
  }

  close() {
    cancelAnimationFrame(this.ticker);
    for (const view of this.views) view.close();
  }

  #tick() {
    const [speed, now, { frames, fps }] = [Number($("speed").value), performance.now(), this.episode];
    const lead = this.views.find((view) => view instanceof Video);
    this.position = lead ? Math.max(0, lead.position) : this.position + ((now - this.tickedAt) / 1000) * fps * speed;
    this.tickedAt = now;
    // Stops a little early, or the file's next episode would flash by.
    if (this.position + (speed * fps) / 30 >= frames || (lead?.node.ended && !lead.node.seeking)) return this.seek(frames);
    for (const view of this.views) view.follow(this.position, speed);
    this.#moveTo(Math.floor(this.position));
    this.ticker = requestAnimationFrame(() => this.#tick());
  }

  #moveTo(frame) {
    const { frames, fps } = this.episode;
    this.frame = frame;
    $("clock").textContent = `${clock(frame / fps, 2)} / ${clock(frames / fps, 2)}`;
    $("position").textContent = `frame ${count(frame)}`;
    this.onFrame(frame);
  }

  #fallBack(n) {
    const failed = this.views[n];
    this.views[n] = new Stills(this.episode, this.episode.cameras[n]);
    failed.node.replaceWith(this.views[n].node);
    failed.close();
    this.views[n].show(this.frame);
  }
}
