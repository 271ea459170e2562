// Follows the recorder. All that is shown derives from its latest view, and from whether that is still current.
import { refreshImages, refreshOverlay, showCameras, wantsOverlay } from "./cameras.js";
import { ask, lostSign } from "./connection.js";
import { showControls } from "./controls.js";
import { showFacts, showFate, showNotices, showSign } from "./facts.js";

const POLL_MS = 200;
const RETRY_MS = 1000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let last = null; // the latest view
let seenAt = null;
let isLive = false;
let hiding = new AbortController(); // ends the requests that a hidden page has made

/** `lost` is the banner that says why the view is not current, if it is not. */
function show(lost) {
  const finished = last?.summary && { headline: "FINISHED", remark: `At ${seenAt.toLocaleTimeString()}: ${last.summary}`, tone: "grey" };
  isLive = !lost && !finished;
  document.body.classList.toggle("lost", !isLive);
  showSign(finished || lost || last.sign);
  showControls(isLive ? last : null);
  showNotices(isLive ? last.notices : []);
  if (!last) return;
  showFate(last.fate, lost && !finished ? seenAt : null);
  showFacts(last);
  showCameras(last);
}

function accept(view) {
  [last, seenAt] = [view, new Date()];
  show();
}

async function followState() {
  for (;;) {
    if (!document.hidden) {
      try {
        const view = await (await ask(wantsOverlay() ? "state?overlay" : "state")).json();
        if (!document.hidden || view.summary) accept(view);
        if (!document.hidden) hiding.abort();
      } catch (error) {
        show(lostSign(error, last, seenAt));
      }
    }
    await sleep(isLive ? POLL_MS : RETRY_MS);
  }
}

async function followImages() {
  for (;;) {
    if (isLive && last.cameras.length) await Promise.all([refreshImages(), refreshOverlay(last.overlay)]).catch(() => sleep(RETRY_MS));
    else await sleep(POLL_MS);
  }
}

// A locked phone runs no script. Its last view goes out of date, and the recorder may be gone when it wakes.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) return;
  show({ headline: "CONNECTING", remark: "", tone: "grey" });
  hiding.abort();
  hiding = new AbortController();
  ask("end", { signal: hiding.signal }).then((answer) => answer.json()).then(accept, () => {});
});

followState();
followImages();
