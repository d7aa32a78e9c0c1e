// The dialog that searches the user's conversations.

import { coalesce } from "./api.js";
import { hasExpired, recent } from "./dates.js";
import { $, draw, el, isolated } from "./dom.js";

const dialog = $("search-dialog");
const query = $("query");

export class Search {
  #api;
  #onPick;

  // onPick is called with the message that the user chooses, which names its conversation.
  constructor(api, onPick) {
    this.#api = api;
    this.#onPick = onPick;
    query.oninput = this.refresh;
    dialog.querySelector("[type=button]").onclick = () => dialog.close();
    dialog.onclose = () => draw($("hits"), []); // They may have been deleted by the time that it opens again.
    dialog.onsubmit = (event) => {
      event.preventDefault();
      $("hits").querySelector("button")?.focus();
    };
  }

  open() {
    dialog.showModal();
    query.select();
    this.refresh();
  }

  refresh = coalesce(async () => {
    if (!dialog.open) return;
    const words = query.value.trim();
    let hits = [];
    let status = "Type whole words. A message has to have all of them.";
    try {
      if (words) {
        hits = (await this.#api.search(words)).filter((hit) => !hasExpired(hit));
        status = hits.length ? "The newest come first." : "No message has all of these words.";
      }
    } catch (error) {
      status = `Not searched: ${error.message}.`;
    }
    $("search-status").textContent = status;
    draw($("hits"), hits.map((hit) => [this.#row, hit]));
  });

  #row = (hit) => el("li", {},
    el("button", { type: "button", click: () => this.#pick(hit) },
      el("span", { class: "source" }, el("bdi", {}, hit.author), " in ", el("bdi", {}, hit.conversation)),
      el("time", {}, recent(hit.time)),
      isolated("text", hit.text)));

  #pick(hit) {
    dialog.close();
    this.#onPick(hit);
  }
}
