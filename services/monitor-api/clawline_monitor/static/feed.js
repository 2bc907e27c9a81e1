// Talking to the API. Changes come by server-sent events, or by polling where those do not pass.

import { address } from "./words.js";

const FIRST_WORD_MS = 3000;
const SILENCE_MS = 25000; // The server sends something every ten seconds.
const POLL_MS = 2000;
const HIDDEN_POLL_MS = 15000;
const POLLS_BEFORE_RETRY = 15;

export async function get(path, query = {}) {
  const url = address(`api/${path}`);
  for (const [name, value] of Object.entries(query)) if (value || value === 0) url.searchParams.set(name, value);
  const response = await fetch(url, { signal: AbortSignal.timeout(10000) });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.message), { status: response.status, code: body.code });
  return body;
}

/** Never returns. `onLink` is told "live", "polling" or "lost". */
export async function follow(onChange, onLink) {
  let after = null;
  const take = (change) => {
    after = change.id;
    onChange(change);
  };
  for (;;) {
    if (!document.hidden) await stream(after, take, () => onLink("live"));
    let wasAway = document.hidden;
    for (let polls = 0; polls < POLLS_BEFORE_RETRY; polls++) {
      try {
        (await get("changes", { after })).changes.forEach(take);
        if (wasAway && !document.hidden) break;
        if (!document.hidden) onLink("polling");
      } catch {
        wasAway = true;
        onLink("lost");
      }
      await pause(document.hidden ? HIDDEN_POLL_MS : POLL_MS);
    }
  }
}

/** Ends when the stream fails or falls silent, or the tab is hidden: a browser has six connections. */
function stream(after, take, onAlive) {
  return new Promise((resolve) => {
    const source = new EventSource(address(after ? `api/stream?after=${after}` : "api/stream"));
    let timer = setTimeout(end, FIRST_WORD_MS);
    function end() {
      clearTimeout(timer);
      source.close();
      document.removeEventListener("visibilitychange", end);
      resolve();
    }
    function heard(event) {
      clearTimeout(timer);
      timer = setTimeout(end, SILENCE_MS);
      onAlive();
      if (event.data) take(JSON.parse(event.data));
    }
    source.onmessage = heard;
    source.onerror = end;
    source.addEventListener("beat", heard);
    document.addEventListener("visibilitychange", end);
  });
}

function pause(milliseconds) {
  return new Promise((resolve) => {
    const signal = AbortSignal.timeout(milliseconds);
    signal.onabort = resolve;
    document.addEventListener("visibilitychange", resolve, { signal });
  });
}
