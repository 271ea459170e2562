// The token is in every path that a page asks for, and another program may take the port once ours has ended.
// So after any break in contact, the server must first prove that it knows the token.
const TRUSTED_MS = 3000;
let known = null; // a challenge, and its proof
let heardAt = 0; // by the wall clock, which runs on while a phone sleeps

export class OtherServer extends Error {
  message = "Another program has this address, or the token was renewed. Open the link that the terminal shows.";
}

export async function fetchOwn(path, options = {}) {
  try {
    if (known && Math.abs(Date.now() - heardAt) > TRUSTED_MS) {
      const [challenge, proof] = known;
      const asked = { signal: options.signal, referrerPolicy: "no-referrer", cache: "no-store" };
      if ((await (await fetch(`../proof/${challenge}`, asked)).text()) !== proof) throw new OtherServer();
    }
    const answer = await fetch(path, options);
    const next = answer.headers.get("Token-Proof");
    [known, heardAt] = next ? [next.split(" "), Date.now()] : [known, 0];
    return answer;
  } catch (error) {
    if (error.name !== "AbortError") heardAt = 0;
    throw error;
  }
}
