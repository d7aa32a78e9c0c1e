// The user's scheduled messages in the open conversation.

import { persist } from "./api.js";
import { upcoming } from "./dates.js";
import { $, attempt, draw, el, icon, iconButton, isolated } from "./dom.js";

const undoMs = 30_000; // how long a cancelled message keeps its row

// The second click of a double click may land on a button that has taken the first one's place.
const singleClick = (act) => (event) => event.detail < 2 && act();

export class Schedule {
  #api;
  #outbox;
  #conversation;
  #cancelled = new Map(); // by ID; the server erases them, so only this page can bring one back

  constructor(api, outbox) {
    this.#api = api;
    this.#outbox = outbox;
  }

  draw(conversation = this.#conversation) {
    this.#conversation = conversation;
    const { name, scheduled } = conversation;
    const waiting = scheduled.filter(({ id }) => !this.#cancelled.has(id)).map((draft) => ({ ...draft, name }));
    const cancelled = [...this.#cancelled.values()].filter((item) => item.name === name);
    const items = [...waiting, ...cancelled].sort((a, b) =>
      new Date(a.deliverAt) - new Date(b.deliverAt) || a.id.localeCompare(b.id));
    draw($("scheduled"), items.map((item) => [this.#row, { item, time: item.status ?? upcoming(item.deliverAt) }]));
  }

  #row = ({ item, time }) => el("li", { class: item.status && "cancelled" },
    icon("clock"),
    el("div", {}, el("time", {}, time), isolated("text", item.text)),
    !item.status && iconButton("up", "Send now", singleClick(() => this.#sendNow(item))),
    !item.status && iconButton("close", "Cancel this message", singleClick(() => this.#cancel(item))),
    item.undoable && el("button", { type: "button", class: "quiet undo", click: singleClick(() => this.#undo(item)) },
      "Undo"));

  #sendNow({ name, id }) {
    attempt("Not sent", persist(() => this.#api.sendNow(name, id)));
  }

  async #cancel(item) {
    this.#cancelled.set(item.id, { ...item, status: "Cancelling…" });
    this.draw();
    if (await attempt("Not cancelled", persist(() => this.#api.cancel(item.name, item.id)))) {
      this.#cancelled.set(item.id, { ...item, status: "Cancelled", undoable: true });
      this.draw();
      setTimeout(() => this.#forget(item), undoMs);
    } else {
      this.#forget(item);
    }
  }

  // The server still knows the old ID as a repeat, so the outbox gives the message another.
  #undo(item) {
    const { name, text, deliverAt, lifetime } = item;
    this.#forget(item);
    this.#outbox.add(name, { text, deliverAt, lifetime });
  }

  #forget({ id }) {
    this.#cancelled.delete(id);
    this.draw();
  }
}
