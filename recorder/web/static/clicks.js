// One click makes one edit, and leaves the keyboard with the page.
const DOUBLE_MS = 400;
const DOUBLE_PX = 12;
let last = { timeStamp: -Infinity };
let isPointing = false;

/** Not every touch screen counts its taps in `detail`. */
function isRepeat({ detail, timeStamp, screenX, screenY, pointerType }) {
  const isNear = Math.hypot(screenX - last.screenX, screenY - last.screenY) < DOUBLE_PX;
  return detail > 1 || (pointerType === "touch" && isNear && timeStamp - last.timeStamp < DOUBLE_MS);
}

function onClick(event) {
  const button = event.target.closest("button");
  if (!event.detail) return; // it came from the keyboard
  // By its second click, an edit may have put something else under the pointer.
  if (button && !button.matches(".repeats") && isRepeat(event)) {
    event.preventDefault();
    event.stopPropagation();
  }
  last = event;
  if (!button?.matches(".pick")) button?.blur(); // otherwise Space would press it again, in place of playing
}

addEventListener("click", onClick, true);
addEventListener("pointerdown", () => (isPointing = true), true);
addEventListener("keydown", () => (isPointing = false), true);
addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button:not(.repeats)")) event.preventDefault(); // it is held down
});
addEventListener("change", ({ target }) => isPointing && target.matches("select") && target.blur());
