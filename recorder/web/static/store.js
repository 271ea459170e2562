// The server's latest state, and the loading of whatever depends on it.
import { $, say } from "./dom.js";
import { fetchOwn, OtherServer } from "./own_server.js";

const POLL_MS = 1000;
const BUSY = 409;
const listeners = [];
let isOutdated = true; // the listeners must run, even if the state is the same

export const episodePath = (id) => `api/episodes/${encodeURIComponent(id)}`;
export const linkTo = (id) => `#/episode/${encodeURIComponent(id)}`;
export const chosenId = () => decodeURIComponent(location.hash.match(/^#\/episode\/(.+)/)?.[1] ?? "") || null;
export const isGrid = () => location.hash === "#/grid";
export const onChange = (listener) => listeners.push(listener);
/** Whether the same request may succeed later: the server was away, or the dataset was in use. */
export const isPassing = ({ status }) => status === 0 || status === BUSY;
export const isWritable = () => !state.read_only && $("offline").hidden;
const pause = () => new Promise((done) => setTimeout(done, POLL_MS));

export async function ask(path, options) {
  const fail = (message, status) => Promise.reject(Object.assign(new Error(message), { status }));
  const response = await fetchOwn(path, options).catch((error) =>
    fail(error instanceof OtherServer ? error.message : "recorder review does not answer. Start it again.", 0));
  if (response.ok) return response.json();
  const isJson = response.headers.get("content-type") === "application/json";
  return fail(isJson ? (await response.json()).error : await response.text(), response.status);
}

/** Runs `work` once at a time. A call resolves after a run that began after the call, so no answer overtakes another. */
export function serial(work) {
  let [running, next] = [Promise.resolve(), null];
  const begin = () => {
    next = null;
    return work();
  };
  return () => (next ??= running = running.then(begin, begin));
}

/** A load's error is shown in `banner` until the same load succeeds. A passing error is tried again at the next poll. */
export const loader = (banner, load) =>
  serial(async () => {
    try {
      await load();
      say(banner, null);
    } catch (error) {
      if (error.status === undefined) throw error;
      say(banner, error.status ? error.message : null); // the poll reports a server that is away
      isOutdated ||= isPassing(error);
    }
  });

async function askState() {
  try {
    const fresh = await ask("api/state");
    say($("offline"), null);
    return fresh;
  } catch (error) {
    say($("offline"), error.message);
    isOutdated = true;
    return null;
  }
}

export let state = null;
while (!(state = await askState())) await pause();

const update = serial(async () => {
  const fresh = await askState();
  if (!fresh || (!isOutdated && JSON.stringify(fresh) === JSON.stringify(state))) return;
  if (fresh.path !== state.path) return location.reload(); // another dataset is now served at this address
  [state, isOutdated] = [fresh, false];
  await Promise.all(listeners.map((listener) => listener()));
});

export function refresh() {
  isOutdated = true;
  return update();
}

export async function poll() {
  for (; ; await pause()) if (!document.hidden) await update().catch(reportError);
}
