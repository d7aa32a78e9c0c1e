// The open conversation: a run of its messages with no gap, kept current by events.

import { coalesce, persist } from "./api.js";

export class Conversation {
  messages = []; // by offset
  older = false; // there are messages before these
  newer = false; // there are messages after these, so live ones do not join them
  loaded = false;
  seen = new Map(); // for each user, the offset that they read next
  unreadFrom = Infinity; // the offset from which messages were unread when the conversation was opened
  scheduled = [];

  #api;
  #onChange;
  #first = 0; // the offsets that the run covers, those of deleted messages included
  #last = -1;
  #meanwhile = null; // the events that have come since the page now loading was asked for

  constructor(api, name, onChange) {
    this.#api = api;
    this.name = name;
    this.#onChange = onChange;
  }

  // load starts with the newest page, or with the one at a date.
  async load(date) {
    const seen = await persist(() => this.#api.seenBy(this.name));
    seen.forEach((entry) => this.#see(entry));
    const next = this.seen.get(this.#api.user);
    this.refreshScheduled();
    await this.#fetch(date && { at: date.toISOString() }, (page) => {
      // Whatever follows the newest page comes as events.
      Object.assign(this, page, { loaded: true, newer: Boolean(date) && page.newer });
      this.#first = page.messages[0]?.offset ?? 0;
      if (page.messages.at(-1)?.offset >= next) this.unreadFrom = next;
    });
  }

  loadOlder() {
    return this.#fetch({ before: this.#first }, (page) => {
      this.messages.unshift(...page.messages);
      this.older = page.older;
      this.#first = page.messages[0]?.offset ?? this.#first;
    });
  }

  loadNewer() {
    return this.#fetch(this.#last < 0 ? undefined : { after: this.#last }, (page) => {
      this.messages.push(...page.messages.filter((message) => message.offset > this.#last));
      this.newer &&= page.newer;
    });
  }

  // A page may be older than an event that overtook it, so such events are applied again on top of it.
  async #fetch(query, merge) {
    if (this.#meanwhile) return;
    const meanwhile = (this.#meanwhile = []);
    try {
      merge(await persist(() => this.#api.history(this.name, query)));
    } finally {
      this.#meanwhile = null;
    }
    this.#last = Math.max(this.#last, this.messages.at(-1)?.offset ?? -1);
    meanwhile.forEach((event) => this.#apply(event));
    this.#onChange();
  }

  refreshScheduled = coalesce(async () => {
    this.scheduled = await persist(() => this.#api.scheduled(this.name));
    this.#onChange();
  });

  // markRead tells the server that the user has seen the last message, unless it knows.
  markRead = coalesce(async () => {
    const { user } = this.#api;
    const next = (this.messages.at(-1)?.offset ?? -1) + 1;
    if (next <= (this.seen.get(user) ?? 0)) return;
    await persist(() => this.#api.markRead(this.name, next));
    this.#see({ user, next });
  });

  receive(event) {
    this.#meanwhile?.push(event);
    this.#apply(event);
    // One of the user's own messages may be a scheduled one that has fallen due.
    if (event.kind === "scheduled" || event.message?.author === this.#api.user) this.refreshScheduled();
    this.#onChange();
  }

  // Applying an event that a page has already covered changes nothing.
  #apply({ message, edit, deleted, seen }) {
    if (message && this.loaded && !this.newer && message.offset > this.#last) {
      this.messages.push(message);
      this.#last = message.offset;
    }
    if (edit) {
      const edited = this.messages.find(({ id, author }) => id === edit.id && author === edit.author);
      if (edited?.revision < edit.revision) Object.assign(edited, edit);
    }
    if (deleted) {
      this.messages = this.messages.filter(({ offset }) => !deleted.some((gone) => gone.First <= offset && offset <= gone.Last));
    }
    if (seen) this.#see(seen);
  }

  #see({ user, next }) {
    this.seen.set(user, Math.max(next, this.seen.get(user) ?? 0));
  }
}
