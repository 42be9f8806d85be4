// Requests to `serve`, the token that they carry, and polling.

const READ_SECONDS = 15, WRITE_SECONDS = 60, RETRY_SECONDS = 3;

export const access = { refused: false };

export async function call(path, question = {}, method = "GET") {
  const reads = method === "GET";
  const response = await fetch(`api/v1/${path}${reads ? `?${new URLSearchParams(question)}` : ""}`, {
    method,
    headers: { Authorization: `Bearer ${encodeURI(sessionStorage.token ?? "")}` },
    body: reads ? undefined : JSON.stringify(question),
    signal: AbortSignal.timeout((reads ? READ_SECONDS : WRITE_SECONDS) * 1000),
  }).catch(() => Promise.reject(new Error("`the-loop serve` does not answer.")));
  access.refused = response.status === 401;
  const answer = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  if (!response.ok || answer.error) throw new Error(answer.error);
  return answer;
}

// The latest answer to `ask` is in `value`, or its failure in `error`. A failure drops the old value, so that
// nothing outdated is shown as the present. Slow answers slow the pace.
export class Poll {
  #timer; #latest; #stopped = false;

  constructor(seconds, ask, onchange) {
    Object.assign(this, { seconds, ask, onchange });
    this.refresh();
  }

  async refresh(forced = true) {
    clearTimeout(this.#timer);
    if (this.#stopped) return;
    const mine = (this.#latest = {}), began = performance.now();
    if (forced || !(document.hidden || access.refused)) {
      const [value, error] = await this.ask().then((it) => [it], (it) => [undefined, it.message]);
      if (mine !== this.#latest || this.#stopped) return;
      Object.assign(this, { value, error });
      this.onchange(value);
    }
    const pause = this.error ? RETRY_SECONDS * 1000 : Math.max(this.seconds * 1000, 3 * (performance.now() - began));
    this.#timer = setTimeout(() => this.refresh(false), pause);
  }

  stop() {
    this.#stopped = true;
  }
}

// A link to an item may be opened in a new tab. It gets the token from one that is open, and nothing is stored.
export function shareToken(onreceived) {
  const tabs = new BroadcastChannel("token");
  tabs.onmessage = ({ data: token }) => {
    if (token && !sessionStorage.token) onreceived(token);
    else if (!token && sessionStorage.token && !access.refused) tabs.postMessage(sessionStorage.token);
  };
  if (!sessionStorage.token) tabs.postMessage("");
}
