// Joins the parts of the page.

import { Api, coalesce, pause, persist } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { fieldValue, nextChange } from "./dates.js";
import { $, ask, attempt, avatar, linkTo, toast } from "./dom.js";
import { drawInbox } from "./inbox.js";
import { conversationProblem, nameIn, nameProblem, tidy } from "./names.js";
import { Outbox } from "./outbox.js";
import { Schedule } from "./schedule.js";
import { Search } from "./search.js";
import { View } from "./view.js";

const notFound = 404;
const drawMs = 50; // the shortest time between two drawings of a burst of changes

class App {
  #api;
  #outbox;
  #view;
  #schedule;
  #composer;
  #search;
  #inbox;
  #conversation = null; // none while only the inbox shows
  #fromTop = false; // the conversation was opened at a time
  #online = true;
  #nextChange; // the timer for when the page goes out of date by itself

  constructor(api, inbox) {
    this.#api = api;
    this.#inbox = inbox;
    this.#outbox = new Outbox(api, {
      onChange: () => this.#drawSoon(),
      onFailure: (error) => this.#online && toast(`Not sent yet: ${error.message}.`),
      onSent: (item) => this.#sent(item),
    });
    this.#view = new View(api.user, {
      edit: (message) => this.#composer.edit(message),
      delete: (message) => this.#delete(message),
      discard: ({ id }) => this.#outbox.remove(id),
    });
    this.#composer = new Composer(api.user, {
      send: (draft) => this.#send(draft),
      save: (id, text) => this.#save(id, text),
      editLast: () => attempt("Not loaded", this.#editLast()),
    });
    this.#schedule = new Schedule(api, this.#outbox);
    this.#search = new Search(api, (hit) => this.#reveal(hit.conversation, hit));
  }

  start() {
    $("me").append(avatar(`@${this.#api.user}`));
    $("my-name").textContent = this.#api.user;
    $("app").hidden = false;
    this.#listen();
    // Only here does the width choose a conversation, so turning a phone opens none.
    if (!location.hash && matchMedia("(width >= 720px)").matches) history.replaceState(null, "", linkTo("#general"));
    this.#route();
    this.#outbox.flush();
    this.#api.follow({
      onEvent: (event) => this.#receive(event),
      onStatus: (online) => this.#setOnline(online),
    });
  }

  #listen() {
    $("timeline").onscroll = () => this.#conversation && this.#view.look(this.#conversation);
    document.onvisibilitychange = () => this.#draw();
    onhashchange = () => this.#route();
    onkeydown = (event) => this.#shortcut(event);
    $("back").onclick = () => (location.hash = "");
    $("new").onclick = () => this.#askConversation();
    $("search").onclick = () => this.#search.open();
    $("latest").onclick = () => this.#showLatest();
    $("jump").onclick = () => {
      ask($("jump-dialog"), { value: fieldValue(Date.now()).slice(0, 10) }, (date) => {
        this.#open(this.#conversation.name, new Date(`${date}T00:00`).toISOString());
      });
    };
    $("leave").onclick = () => {
      sessionStorage.removeItem("user");
      location.replace("/");
    };
  }

  #shortcut(event) {
    if (document.querySelector("dialog[open]")) return;
    const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const key = (event.ctrlKey || event.metaKey) && event.key;
    if (step) {
      const entries = [...$("inbox").querySelectorAll("a")];
      entries.at((entries.findIndex((entry) => entry.ariaCurrent) + step) % entries.length).click();
    } else if (key === "k") {
      this.#askConversation();
    } else if (key === "/") {
      this.#search.open();
    } else {
      return;
    }
    event.preventDefault();
  }

  #askConversation() {
    ask($("new-dialog"), { problem: (name) => conversationProblem(tidy(name), this.#api.user) }, (name) => {
      location.hash = linkTo(tidy(name));
    });
  }

  #route() {
    const name = nameIn(location.hash);
    const problem = conversationProblem(name, this.#api.user);
    if (problem) {
      if (name) toast(`This link leads to no conversation. ${problem}`);
      this.#conversation = null;
      this.#draw();
    } else if (name !== this.#conversation?.name) {
      this.#open(name);
    }
  }

  // open shows a conversation from a time on, or else its end.
  async #open(name, at) {
    const conversation = new Conversation(this.#api, name, () => this.#draw());
    const switched = name !== this.#conversation?.name;
    this.#conversation = conversation;
    this.#fromTop = Boolean(at);
    $("title").textContent = name;
    $("subtitle").textContent = name.startsWith("#") ? "A room that is open to everyone" : "A direct conversation";
    this.#draw();
    if (switched) this.#composer.open(name);
    const loaded = await attempt("Not loaded", conversation.load(at));
    if (loaded && at && conversation === this.#conversation && !conversation.messages.length) {
      toast("There are no messages from that date on.");
      await this.#open(name);
    }
  }

  // reveal brings a message into view, and resolves to it unless it has gone or the user has moved on.
  async #reveal(name, message) {
    const find = () => name === this.#conversation?.name && this.#conversation.find(message);
    if (!find()) {
      location.hash = linkTo(name);
      await this.#open(name, message.time);
    }
    const found = find();
    if (found) this.#view.reveal(found);
    return found;
  }

  #showLatest() {
    if (this.#conversation.newer) this.#open(this.#conversation.name);
    else this.#view.scrollToEnd();
  }

  #send(draft) {
    this.#outbox.add(this.#conversation.name, draft);
    this.#draw();
    this.#showLatest();
  }

  // If the answer has overtaken the event, the message is fetched before the outbox lets go of its
  // copy, so that it never vanishes from the page.
  async #sent({ conversation: name, id, deliverAt }) {
    const open = this.#conversation;
    if (open?.name !== name || !open.loaded || open.newer || deliverAt) return;
    if (!open.find({ author: this.#api.user, id })) await attempt("Not loaded", open.loadNewer());
  }

  async #editLast() {
    const conversation = this.#conversation;
    const last = await conversation.lastOwn();
    if (!last || conversation !== this.#conversation) return;
    const shown = await this.#reveal(conversation.name, last);
    if (shown && this.#composer.isEmpty) this.#composer.edit(shown);
  }

  #save(id, text) {
    return attempt("Not saved", this.#api.edit(this.#conversation.name, id, text).catch((error) => {
      if (error.status !== notFound) throw error;
      toast("That message has been deleted.");
    }));
  }

  #delete({ id }) {
    const { name } = this.#conversation;
    ask($("delete-dialog"), {}, async () => {
      $("text").focus();
      const request = persist(() => this.#api.delete(name, id), (error) => toast(`Still deleting: ${error.message}.`));
      if (await attempt("Not deleted", request)) toast("Deleted for everyone, and erased.");
    });
  }

  #receive(event) {
    const { kind, conversation, deleted, seen } = event;
    if (conversation && conversation === this.#conversation?.name) this.#conversation.receive(event);
    if (kind === "scheduled" || kind === "joined") this.#conversation?.refreshScheduled();
    if (deleted) this.#composer.deleted(conversation, deleted);
    this.#drawSoon();
    if (seen && !Object.hasOwn(seen, this.#api.user)) return;
    this.#refreshInbox();
    this.#search.refresh();
  }

  // The counts always come from the store, so they cannot drift.
  #refreshInbox = coalesce(async () => {
    this.#inbox = await persist(() => this.#api.inbox());
    this.#drawSoon();
    await pause(drawMs);
  });

  #setOnline(online) {
    this.#online = online;
    $("app").classList.toggle("online", online);
    $("status").textContent = online ? "Connected" : "Reconnecting…";
    $("offline").hidden = online;
    if (online) {
      this.#refreshInbox();
      this.#conversation?.refreshSeen();
    }
    this.#draw();
  }

  #drawSoon = coalesce(async () => {
    this.#draw();
    await pause(drawMs);
  });

  #draw() {
    const conversation = this.#conversation;
    const outbox = this.#outbox.items;
    $("app").classList.toggle("open", Boolean(conversation));
    drawInbox(this.#inbox, { user: this.#api.user, open: conversation?.name, outbox });
    if (conversation) {
      this.#schedule.draw(conversation);
      this.#view.draw(conversation, outbox, { online: this.#online, fromTop: this.#fromTop });
    }
    const shown = [...this.#inbox.conversations.flatMap(({ last }) => last ?? []), ...(conversation?.messages ?? [])];
    this.#redrawAt(nextChange(shown));
  }

  // A timer stands still while the computer sleeps, so this one looks at the clock each minute.
  #redrawAt(time) {
    clearTimeout(this.#nextChange);
    this.#nextChange = setTimeout(() => {
      if (Date.now() >= time) this.#refreshInbox();
      this.#draw();
    }, Math.min(time - Date.now(), 60_000));
  }
}

// The name belongs to the tab, so two tabs can be two users.
async function enter(name) {
  const api = new Api(name, () => location.reload());
  let inbox;
  try {
    inbox = await persist(() => api.open(), (error) => toast(`Trying again: ${error.message}.`));
  } catch (refusal) {
    welcome();
    $("name").setCustomValidity(refusal.message);
    $("name").reportValidity();
    return;
  }
  sessionStorage.setItem("user", name);
  new App(api, inbox).start();
}

function welcome() {
  $("welcome").hidden = false;
  $("name").focus();
  $("name").oninput = () => $("name").setCustomValidity(nameProblem(tidy($("name").value)));
  $("welcome").onsubmit = (event) => {
    event.preventDefault();
    $("welcome").hidden = true;
    enter(tidy($("name").value));
  };
}

const user = sessionStorage.getItem("user");
if (user) enter(user);
else welcome();
