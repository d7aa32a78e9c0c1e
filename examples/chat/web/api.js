// The server's API, as one user calls it.

const requestTimeoutMs = 20_000;
const reconnectMs = 1000;
const gone = 410; // the status for a request that was made for another store

// A Refusal is an answer that asking again would not change.
export class Refusal extends Error {}

export class Api {
  #token = ""; // how far the page has followed the store, which it tells in each request
  #onReset;

  // onReset is called if the server has another store than the one that the page shows.
  constructor(user, onReset) {
    this.user = user;
    this.#onReset = onReset;
  }

  // open comes first, and resolves to the inbox. Its token is from before anything that the page reads,
  // so following from it leaves no gap.
  async open() {
    const { token, conversations } = await this.inbox();
    this.#token = token;
    return conversations;
  }

  inbox() { return this.#call("GET", ["inbox"]); }
  history(conversation, query) { return this.#call("GET", [conversation, "messages"], { query }); }
  send(conversation, draft) { return this.#call("POST", [conversation, "messages"], { body: draft }); }
  edit(conversation, id, text) { return this.#call("PUT", [conversation, "messages", id], { body: { text } }); }
  delete(conversation, id) { return this.#call("DELETE", [conversation, "messages", id]); }
  seenBy(conversation) { return this.#call("GET", [conversation, "seen"]); }
  markRead(conversation, next) { return this.#call("PUT", [conversation, "seen"], { body: { next } }); }
  scheduled(conversation) { return this.#call("GET", [conversation, "scheduled"]); }
  cancel(conversation, id) { return this.#call("DELETE", [conversation, "scheduled", id]); }

  // follow passes on each event since open, once and in order. It connects again from the last
  // event's token, and does so itself because EventSource gives up after an error status.
  follow(handlers) {
    const url = () => this.#url(["events"], { after: this.#token });
    const source = new EventSource(url());
    source.onopen = () => handlers.onStatus(true);
    source.onmessage = (message) => {
      this.#token = message.lastEventId;
      handlers.onEvent(JSON.parse(message.data));
    };
    source.onerror = async () => {
      const refused = source.readyState === EventSource.CLOSED;
      source.close();
      handlers.onStatus(false);
      if (refused && await isGone(url())) this.#onReset();
      else setTimeout(() => this.follow(handlers), reconnectMs);
    };
  }

  #url(path, query) {
    const url = new URL(`/api/${[this.user, ...path].map(encodeURIComponent).join("/")}`, location);
    url.search = new URLSearchParams(query);
    return url;
  }

  async #call(method, path, { query, body } = {}) {
    const response = await fetch(this.#url(path, query), {
      method,
      headers: { "Last-Event-ID": this.#token, ...(body && { "Content-Type": "application/json" }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(requestTimeoutMs),
    }).catch((cause) => {
      throw new Error("the server cannot be reached", { cause });
    });
    if (response.ok) return response.status === 204 ? null : response.json();
    if (response.status === gone) {
      this.#onReset();
      return new Promise(() => {}); // no failure, so what is in the outbox stays there for the next page to send
    }
    const { error = response.statusText } = await response.json().catch(() => ({}));
    throw response.status < 500 ? new Refusal(error) : new Error(error);
  }
}

// isGone asks whether a stream was refused for its token, since EventSource does not tell the status.
const isGone = (url) => fetch(url, { method: "HEAD", signal: AbortSignal.timeout(requestTimeoutMs) })
  .then((response) => response.status === gone, () => false);

const pause = () => new Promise((resolve) => setTimeout(resolve, reconnectMs));

// persist repeats a call that is safe to repeat until the server answers or refuses it.
export async function persist(call, onFailure) {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      onFailure?.(error);
      await pause();
    }
  }
}

// coalesce wraps a task so that one runs at a time, and one more follows any calls made meanwhile.
export function coalesce(task) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await task();
      }
    } finally {
      running = false;
    }
  };
}
