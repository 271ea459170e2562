// What the browser keeps about this dataset. The page also works where storage is blocked or full.
import { state } from "./store.js";

const PREFIX = `review ${state.path} `;

function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

/** Returns what `valueNow` gave when this tab was last left, as for a reload. */
export function acrossReloads(name, valueNow) {
  const store = () => attempt(() => sessionStorage.setItem(PREFIX + name, JSON.stringify(valueNow() ?? null)));
  addEventListener("pagehide", store);
  document.addEventListener("visibilitychange", store); // a phone may drop a hidden tab without notice
  return attempt(() => JSON.parse(sessionStorage.getItem(PREFIX + name)));
}

/** Entries that outlast the tab. Each has its own key, so that two tabs never overwrite each other's. */
export const lasting = {
  entries: () =>
    attempt(() =>
      Object.entries(localStorage)
        .filter(([key]) => key.startsWith(PREFIX))
        .map(([key, text]) => [key.slice(PREFIX.length), JSON.parse(text)]),
    ) ?? [],
  set: (key, value) => attempt(() => localStorage.setItem(PREFIX + key, JSON.stringify(value))),
  delete: (key) => attempt(() => localStorage.removeItem(PREFIX + key)),
};
