// Two ways to show a camera, with the same methods. Frames are counted from the episode's start.
import { clamp, el } from "./dom.js";
import { episodePath } from "./store.js";

const JUMP_S = 0.3; // a camera that drifts more than this seeks; for less, its playback rate is adjusted
const SETTLE_MS = 60;

/** The stored mp4, in which the episode may be one of many. */
export class Video {
  constructor(episode, camera, onFailure) {
    const query = new URLSearchParams({ camera: camera.key, stamp: camera.video.stamp });
    const src = `${episodePath(episode.id)}/video?${query}`;
    this.node = el("video", { src, muted: true, playsInline: true, preload: "metadata", onerror: onFailure });
    this.start = camera.video.start;
    this.fps = episode.fps;
    this.wanted = null;
    this.cover = el("canvas");
    this.node.onseeked = () => {
      this.#uncover();
      this.settling = setTimeout(() => this.#cover(), SETTLE_MS);
      this.#seek();
    };
    this.node.onloadedmetadata = () => (this.node.videoWidth ? this.#seek() : onFailure());
  }

  /** The position in frames, with a fraction. */
  get position() {
    return this.wanted ?? (this.node.currentTime - this.start) * this.fps;
  }

  show(frame) {
    this.node.pause();
    this.wanted = frame + 0.5; // the frame's middle: its start could round into the previous frame
    this.#seek();
  }

  follow(position, speed) {
    this.#uncover();
    const lateS = (position - this.position) / this.fps;
    const rate = Math.abs(lateS) * this.fps < 0.5 ? speed : speed * (1 + clamp(3 * lateS, -0.5, 0.5));
    if (Math.abs(lateS) > JUMP_S * Math.max(1, speed)) {
      this.wanted = position;
      this.#seek();
    }
    if (this.node.playbackRate !== rate) this.node.playbackRate = rate;
    if (this.node.paused && !this.node.ended) this.node.play().catch(() => {}); // play() rejects if a pause comes first
  }

  close() {
    this.#uncover();
    this.node.onerror = null;
    this.node.removeAttribute("src");
    this.node.load();
  }

  /** After quick seeks, Chromium may still show the previous frame. Copying the video gets the right frame. */
  #cover() {
    if (!this.node.paused || this.node.seeking) return;
    [this.cover.width, this.cover.height] = [this.node.videoWidth, this.node.videoHeight];
    this.cover.getContext("2d").drawImage(this.node, 0, 0);
    this.node.after(this.cover);
  }

  #uncover() {
    clearTimeout(this.settling);
    this.cover.remove();
  }

  /** One seek at a time: a new seek cancels the previous one, so a quick drag would show nothing. */
  #seek() {
    if (this.wanted === null || this.node.seeking || !this.node.readyState) return;
    this.node.currentTime = this.start + this.wanted / this.fps;
    this.wanted = null;
  }
}

/** Frames decoded by the server: depth, `image` columns, and codecs that this browser lacks. */
export class Stills {
  constructor(episode, camera) {
    this.address = `${episodePath(episode.id)}/frame?${new URLSearchParams({ camera: camera.key })}`;
    this.node = el("img", { alt: "", draggable: false });
    this.node.onload = this.node.onerror = ({ type }) => {
      this.node.classList.toggle("missing", type === "error");
      this.loading = false;
      this.show(this.wanted);
    };
  }

  show(frame) {
    this.wanted = frame;
    if (this.loading || frame === this.asked) return;
    [this.loading, this.asked] = [true, frame];
    this.node.src = `${this.address}&row=${frame}`;
  }

  follow(position) {
    this.show(Math.floor(position));
  }

  close() {
    this.node.onload = this.node.onerror = null;
  }
}
