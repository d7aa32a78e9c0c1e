// The open conversation: a run of its messages with no gap, kept current by events.

import { coalesce, persist } from "./api.js";
import { hasExpired } from "./dates.js";

// isDeleted reports whether an event's ranges of deleted offsets cover a message.
export const isDeleted = ({ offset }, ranges) => ranges.some(({ First, Last }) => First <= offset && offset <= Last);

export class Conversation {
  older = false; // there may be messages before those that are loaded
  newer = false; // there may be messages after them, so live ones do not join them
  loaded = false;
  seen = new Map(); // for each user, the offset that they read next
  unreadFrom = Infinity; // the offset from which messages were unread when the conversation was opened
  scheduled = [];

  #api;
  #onChange;
  #messages = []; // by offset
  #first = 0; // the offsets that the run covers, those of deleted messages included
  #last = -1;
  #meanwhile = null; // the events that have come since the page now loading was asked for

  constructor(api, name, onChange) {
    this.#api = api;
    this.name = name;
    this.#onChange = onChange;
  }

  // messages leaves out those that have expired, without waiting for the server to say so.
  get messages() {
    return this.#messages.filter((message) => !hasExpired(message));
  }

  // load joins the conversation, and starts with the newest page or with the one at a time.
  async load(at) {
    await this.#join();
    const next = this.seen.get(this.#api.user);
    this.refreshScheduled();
    await this.#fetch(at && { at }, ({ messages, more }) => {
      this.#messages = messages;
      this.#first = messages[0]?.offset ?? 0;
      this.loaded = true;
      this.older = at ? this.#first > 0 : more;
      this.newer = Boolean(at) && more; // Whatever follows the newest page comes as events.
      if (messages.at(-1)?.offset >= next) this.unreadFrom = next;
    });
  }

  loadOlder() {
    return this.#fetch({ before: this.#first }, ({ messages, more }) => {
      this.#messages.unshift(...messages);
      this.#first = messages[0]?.offset ?? this.#first;
      this.older = more;
    });
  }

  loadNewer() {
    return this.#fetch(this.#last < 0 ? undefined : { after: this.#last }, ({ messages, more }) => {
      this.#messages.push(...messages.filter((message) => message.offset > this.#last));
      this.newer &&= more;
    });
  }

  // A page may be older than an event that overtook it, so such events are applied again on top of it.
  async #fetch(query, merge) {
    if (this.#meanwhile) return;
    const meanwhile = [];
    this.#meanwhile = meanwhile;
    try {
      merge(await persist(() => this.#api.history(this.name, query)));
    } finally {
      this.#meanwhile = null;
    }
    this.#last = Math.max(this.#last, this.#messages.at(-1)?.offset ?? -1);
    meanwhile.forEach((event) => this.#apply(event));
    this.#onChange();
  }

  async #join() {
    this.#see(await persist(() => this.#api.join(this.name)));
  }

  // refreshSeen is for a new stream, which does not carry the receipts from before it.
  refreshSeen = coalesce(async () => {
    await this.#join();
    this.#onChange();
  });

  refreshScheduled = coalesce(async () => {
    this.scheduled = await persist(() => this.#api.scheduled(this.name));
    this.#onChange();
  });

  // markRead tells the server that the user has seen the last message, unless it knows.
  markRead = coalesce(async () => {
    const { user } = this.#api;
    const next = (this.messages.at(-1)?.offset ?? -1) + 1;
    if (next <= this.seen.get(user)) return;
    await persist(() => this.#api.markRead(this.name, next));
    this.#see({ [user]: next });
  });

  // lastOwn resolves to the user's last message, which need not be among those that are loaded.
  async lastOwn() {
    const loaded = !this.newer && this.messages.findLast(({ author }) => author === this.#api.user);
    return loaded || (await this.#api.lastOwn(this.name))[0];
  }

  // find returns the loaded message that has another's author and ID.
  find({ author, id }) {
    return this.messages.find((message) => message.author === author && message.id === id);
  }

  // receive leaves it to the caller to draw the change.
  receive(event) {
    this.#meanwhile?.push(event);
    this.#apply(event);
  }

  // An event that a page has already covered changes nothing, or else a later one puts that right.
  #apply({ message, deleted, seen }) {
    if (message?.edited) {
      const original = this.find(message);
      if (original) Object.assign(original, { text: message.text, edited: true });
    } else if (message && this.loaded && !this.newer && message.offset > this.#last) {
      this.#messages.push(message);
      this.#last = message.offset;
    }
    if (deleted) this.#messages = this.#messages.filter((kept) => !isDeleted(kept, deleted));
    if (seen) this.#see(seen);
  }

  #see(seen) {
    for (const [user, next] of Object.entries(seen)) this.seen.set(user, Math.max(next, this.seen.get(user) ?? 0));
  }
}
