// The server's API, as one user calls it.

const requestTimeoutMs = 20_000;
const silenceMs = 5000; // after which a stream counts as broken; the server pings more than twice as often
const gone = 410; // the status for a request that was made for another store

// backoffMs is the wait before the next attempt, after some that have failed.
const backoffMs = (failures) => Math.min(100 * 2 ** failures, 1000);

// A Refusal is an answer that asking again would not change.
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class Api {
  // Each request carries these tokens, so that a store which lacks what the page shows refuses it.
  #followed = ""; // how far the page has followed the inbox
  #read = ""; // of the last page of history, which may be further on
  #onReset;

  // onReset is called if the server has another store than the one that the page shows.
  constructor(user, onReset) {
    this.user = user;
    this.#onReset = onReset;
  }

  // open comes first, and resolves to the inbox. Its token is from before anything that the page reads,
  // so following from it leaves no gap.
  async open() {
    const inbox = await this.inbox();
    this.#followed = inbox.token;
    return inbox;
  }

  async history(conversation, query) {
    const page = await this.#call("GET", [conversation, "messages"], { query });
    this.#read = page.token;
    return page;
  }

  inbox() { return this.#call("GET", ["inbox"]); }
  search(q) { return this.#call("GET", ["search"], { query: { q } }); }
  join(conversation) { return this.#call("PUT", [conversation]); }
  lastOwn(conversation) { return this.#call("GET", [conversation, "messages"], { query: "mine" }); }
  send(conversation, draft) { return this.#call("POST", [conversation, "messages"], { body: draft }); }
  edit(conversation, id, text) { return this.#call("PUT", [conversation, "messages", id], { body: { text } }); }
  delete(conversation, id) { return this.#call("DELETE", [conversation, "messages", id]); }
  markRead(conversation, next) { return this.#call("PUT", [conversation, "seen"], { body: { next } }); }
  scheduled(conversation) { return this.#call("GET", [conversation, "scheduled"]); }
  sendNow(conversation, id) { return this.#call("POST", [conversation, "scheduled", id]); }
  cancel(conversation, id) { return this.#call("DELETE", [conversation, "scheduled", id]); }

  // follow passes on each event since open, once and in order. It connects again from the last event's token,
  // and does so itself because EventSource gives up after an error status, and waits for ever on a hung server.
  follow(handlers, failures = 0) {
    const source = new EventSource(this.#url(["events"], { after: this.#followed }));
    let watchdog;
    const reconnect = () => {
      clearTimeout(watchdog);
      source.close();
      handlers.onStatus(false);
      setTimeout(() => this.follow(handlers, failures + 1), backoffMs(failures));
    };
    const watch = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(reconnect, silenceMs);
    };
    watch();
    source.addEventListener("ping", watch);
    source.onerror = reconnect;
    source.onopen = () => handlers.onStatus(true);
    source.onmessage = (message) => {
      failures = 0; // only now, since a stream may fail as soon as it is open
      watch();
      const event = JSON.parse(message.data);
      if (event.kind === "reset") {
        source.close();
        this.#onReset();
        return;
      }
      this.#followed = message.lastEventId || this.#followed;
      handlers.onEvent(event);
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
      headers: { "Chat-Tokens": `${this.#followed} ${this.#read}`, "Content-Type": "application/json" },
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
    throw response.status < 500 ? new Refusal(error, response.status) : new Error(error);
  }
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// persist repeats a call that is safe to repeat until the server answers or refuses it.
export async function persist(call, onFailure) {
  for (let failures = 0; ; failures++) {
    try {
      return await call();
    } catch (error) {
      if (error instanceof Refusal) throw error;
      onFailure?.(error);
      await pause(backoffMs(failures));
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
