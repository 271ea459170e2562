// Decides whether a tap was meant. Every button that acts is bound here, and carries the recorder's offer:
// the state and take that it stood for. The recorder refuses an offer that has passed.
const DOUBLE_TAP_MS = 700;
const REACTION_MS = 300; // a finger that lands this soon after a change was aimed at what came before

const offers = new WeakMap(); // by button: { offer, since }
let touched = {};
let previous = {};
let movedAt = -Infinity;

/** Without an offer, the button is disabled. */
export function offer(button, text) {
  if (offers.get(button)?.offer !== text) offers.set(button, { offer: text, since: performance.now() });
  button.disabled = text === undefined;
}

/** Call this when buttons appear, vanish or move. The second half of a double tap may land on any of them. */
export function buttonsMoved() {
  movedAt = performance.now();
}

/** Calls `act(offer)` for a tap that was meant, and `refuse()` if the button changed under the finger. */
export function onTap(button, act, refuse) {
  button.addEventListener("pointerdown", ({ timeStamp }) => (touched = { button, at: timeStamp }));
  button.addEventListener("click", ({ detail, timeStamp }) => {
    const at = detail && touched.button === button ? touched.at : timeStamp; // `detail` is 0 for a key
    const isRepeat = at - movedAt < DOUBLE_TAP_MS || (previous.button === button && at - previous.at < DOUBLE_TAP_MS);
    previous = { button, at: timeStamp };
    if (isRepeat) return;
    const shown = offers.get(button);
    at - shown.since < REACTION_MS ? refuse() : act(shown.offer);
  });
}
