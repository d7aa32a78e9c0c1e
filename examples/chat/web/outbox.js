// Messages that the server has not confirmed yet.
//
// A message gets its ID before the first attempt and keeps it, across reloads too. The server uses the
// ID as a dedupe key, so the outbox need not know whether an attempt that got no answer arrived.

import { coalesce, persist } from "./api.js";

export class Outbox {
  #api;
  #prefix;
  #handlers;

  constructor(api, handlers) {
    this.#api = api;
    this.#prefix = `outbox/${api.user}/`;
    this.#handlers = handlers;
    addEventListener("storage", () => {
      handlers.onChange();
      this.flush();
    });
  }

  // items lists the messages, oldest first. Each has a key of its own, so tabs do not overwrite each other.
  get items() {
    return Object.entries(localStorage)
      .filter(([key]) => key.startsWith(this.#prefix))
      .map(([, json]) => JSON.parse(json))
      .sort((a, b) => a.time - b.time);
  }

  // add takes a draft, which has text, and may have deliverAt and lifetime.
  add(conversation, draft) {
    const id = Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("-");
    const time = Math.max(Date.now(), (this.items.at(-1)?.time ?? 0) + 1);
    this.#save({ ...draft, id, conversation, time });
    this.flush();
  }

  remove(id) {
    localStorage.removeItem(this.#prefix + id);
    this.#handlers.onChange();
  }

  // flush sends one message at a time, which keeps them in order.
  flush = coalesce(async () => {
    for (let item; (item = this.items.find((waiting) => !waiting.refused)); ) {
      const { id, conversation, text, deliverAt, lifetime } = item;
      const draft = { id, text, deliverAt, lifetime };
      try {
        await persist(() => this.#api.send(conversation, draft), this.#handlers.onFailure);
      } catch (refusal) {
        this.#save({ ...item, refused: refusal.message });
        continue;
      }
      await this.#handlers.onSent(item);
      this.remove(id);
    }
  });

  #save(item) {
    localStorage.setItem(this.#prefix + item.id, JSON.stringify(item));
    this.#handlers.onChange();
  }
}
