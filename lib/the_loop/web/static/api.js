// Requests to `serve`, the token that they carry, and polling.

const READ_SECONDS = 15, WRITE_SECONDS = 60, RETRY_SECONDS = 3;

export const access = { refused: false };

export async function call(path, params = {}, method = "GET") {
  const reads = method === "GET";
  const response = await fetch(`api/v1/${path}${reads ? `?${new URLSearchParams(params)}` : ""}`, {
    method,
    headers: { Authorization: `Bearer ${encodeURI(sessionStorage.token ?? "")}` },
    body: reads ? undefined : JSON.stringify(params),
    signal: AbortSignal.timeout((reads ? READ_SECONDS : WRITE_SECONDS) * 1000),
  }).catch(() => Promise.reject(new Error("`the-loop serve` does not answer.")));
  access.refused = response.status === 401;
  const answer = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  if (!response.ok || answer.error) throw new Error(answer.error);
  return answer;
}

// The latest result of `load` is in `value`, or its failure in `error`. A failure drops the old value, so that
// nothing outdated is shown as the present. After a slow response it waits longer.
export class Poll {
  #timer; #latest; #stopped = false;

  constructor(seconds, load, onchange) {
    Object.assign(this, { seconds, load, onchange });
    this.refresh();
  }

  async refresh(forced = true) {
    clearTimeout(this.#timer);
    if (this.#stopped) return;
    const request = (this.#latest = {}), began = performance.now();
    if (forced || !(document.hidden || access.refused)) {
      const [value, error] = await this.load().then((it) => [it], (it) => [undefined, it.message]);
      if (request !== this.#latest || this.#stopped) return;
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
