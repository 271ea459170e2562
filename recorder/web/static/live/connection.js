// Asks the recorder, and says what is known when it does not answer.
import { fetchOwn, OtherServer } from "../own_server.js";

const LOST_MS = 2500;

export class Refused extends Error {}

export async function ask(path, { method = "GET", signal = AbortSignal.timeout(LOST_MS) } = {}) {
  const answer = await fetchOwn(path, { method, signal });
  if (!answer.ok) throw new Refused(await answer.text());
  return answer;
}

export const isRefusal = (error) => error instanceof Refused || error instanceof OtherServer;

/** The banner after a failed request. `last` is the latest view, if there was one, and `seenAt` its time. */
export function lostSign(error, last, seenAt) {
  const sign = (headline, ...sentences) => ({ headline, remark: sentences.filter(Boolean).join(" "), tone: "lost" });
  const wasOpen = last?.state === "recording" || last?.state === "asking";
  const before = wasOpen && `A take was open at ${seenAt.toLocaleTimeString()}.`;
  if (error instanceof OtherServer) return sign("OLD LINK", error.message);
  if (error instanceof Refused) return sign("NO CONNECTION", error.message, before);
  // A closed port fails at once, where a lost network mostly gives no answer.
  if (error.name === "TypeError" && navigator.onLine) {
    const outlook = wasOpen && "If a crash cut it short, the next run says what became of it.";
    return sign("NO RECORDER", "The recorder has stopped, or this device has left its network.", before, outlook);
  }
  return sign("NO CONNECTION", "Check the network.", before, wasOpen && "The recorder may still have it open.");
}
