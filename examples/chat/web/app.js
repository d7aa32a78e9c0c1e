// Joins the parts of the page.

import { Api, coalesce, persist } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { fieldValue } from "./dates.js";
import { $, ask, avatar, linkTo, toast } from "./dom.js";
import { drawInbox } from "./inbox.js";
import { Outbox } from "./outbox.js";
import { View } from "./view.js";

const namePattern = /^[\p{Ll}\p{Lm}\p{Lo}\p{Nd}][\p{Ll}\p{Lm}\p{Lo}\p{Nd}\p{M}._-]{0,23}$/u;
const tidy = (name) => name.trim().toLowerCase().normalize();
const nameProblem = (name) => (namePattern.test(name) ? "" : "Use letters and digits, with . _ or - after the first.");
const phone = matchMedia("(width < 720px)");

class App {
  #api;
  #outbox;
  #view;
  #composer;
  #inbox;
  #conversation = null; // none while a phone shows the inbox
  #fromTop = false; // the conversation was opened at a date
  #online = true;

  constructor(api, inbox) {
    this.#api = api;
    this.#inbox = inbox;
    this.#outbox = new Outbox(this.#api, {
      onChange: () => this.#draw(),
      onFailure: (error) => this.#online && toast(`Not sent yet: ${error.message}.`),
      onSent: (name, sent) => this.#sent(name, sent),
    });
    this.#view = new View(api.user, {
      edit: (id) => this.#edit((message) => message.id === id),
      delete: (id) => this.#delete(id),
      cancel: (id) => attempt("Not cancelled", this.#api.cancel(this.#conversation.name, id)),
      discard: (id) => this.#outbox.remove(id),
    });
    this.#composer = new Composer(api.user, {
      send: (text, deliverAt) => this.#send(text, deliverAt),
      save: (id, text) => attempt("Not saved", this.#api.edit(this.#conversation.name, id, text)),
      editLast: () => this.#edit(() => true),
    });
  }

  start() {
    $("me").append(avatar(`@${this.#api.user}`));
    $("my-name").textContent = this.#api.user;
    $("app").hidden = false;
    this.#listen();
    this.#route();
    this.#outbox.flush();
    this.#api.follow({
      onEvent: (event) => this.#receive(event),
      onStatus: (online) => this.#setOnline(online),
    });
  }

  #listen() {
    const look = () => this.#conversation && this.#view.look(this.#conversation);
    $("timeline").onscroll = document.onvisibilitychange = look;
    onhashchange = phone.onchange = () => this.#route();
    onkeydown = (event) => this.#shortcut(event);
    $("back").onclick = () => (location.hash = "");
    $("new").onclick = () => this.#askConversation();
    $("latest").onclick = () => this.#showLatest();
    $("jump").onclick = () => ask($("jump-dialog"), { value: fieldValue(Date.now()).slice(0, 10) }, (date) => {
      this.#open(this.#conversation.name, new Date(`${date}T00:00`));
    });
    $("leave").onclick = () => {
      sessionStorage.removeItem("user");
      location.replace("/");
    };
  }

  #shortcut(event) {
    if (document.querySelector("dialog[open]")) return;
    const step = event.altKey && { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step) {
      const entries = [...$("inbox").querySelectorAll("a")];
      entries.at((entries.findIndex((entry) => entry.ariaCurrent) + step) % entries.length).click();
    } else if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
      this.#askConversation();
    } else {
      return;
    }
    event.preventDefault();
  }

  #conversationProblem(name) {
    if (!/^[#@]/.test(name)) return "Start with # for a room or @ for a person.";
    return name === `@${this.#api.user}` ? "That is you." : nameProblem(name.slice(1));
  }

  #askConversation() {
    ask($("new-dialog"), { problem: (name) => this.#conversationProblem(tidy(name)) }, (name) => {
      location.hash = linkTo(tidy(name));
    });
  }

  #route() {
    let [name = ""] = new URLSearchParams(location.hash.slice(1)).keys();
    if (this.#conversationProblem(name)) name = phone.matches ? "" : "#general";
    $("app").classList.toggle("open", Boolean(name));
    if (!name) {
      this.#conversation = null;
      this.#draw();
    } else if (name !== this.#conversation?.name) {
      $("title").textContent = name;
      $("subtitle").textContent = name.startsWith("#") ? "A room that is open to everyone" : `Between you and ${name.slice(1)}`;
      this.#composer.open(name);
      this.#open(name);
    }
  }

  #open(name, date) {
    this.#conversation = new Conversation(this.#api, name, () => this.#draw());
    this.#fromTop = Boolean(date);
    this.#draw();
    const conversation = this.#conversation;
    attempt("Not loaded", conversation.load(date).then(() => {
      if (!date || conversation !== this.#conversation || new Date(conversation.messages[0]?.time) >= date) return;
      toast("There are no messages from that date on.");
      this.#view.scrollToEnd();
    }));
  }

  #showLatest() {
    if (this.#conversation.newer) this.#open(this.#conversation.name);
    else this.#view.scrollToEnd();
  }

  #send(text, deliverAt) {
    this.#outbox.add(this.#conversation.name, text, deliverAt);
    this.#showLatest();
  }

  // If the answer has overtaken the event, the message is fetched before the outbox lets go of its
  // copy, so that it never vanishes from the page.
  async #sent(name, { offset }) {
    const open = this.#conversation;
    if (open?.name !== name || !open.loaded || open.newer || offset === null) return;
    if (!open.messages.some((message) => message.offset >= offset)) await attempt("Not loaded", open.loadNewer());
  }

  #edit(matches) {
    const message = this.#conversation.messages.findLast((own) => own.author === this.#api.user && matches(own));
    if (message) this.#composer.edit(message);
  }

  #delete(id) {
    const { name } = this.#conversation;
    ask($("delete-dialog"), {}, async () => {
      $("text").focus();
      if (await attempt("Not deleted", this.#api.delete(name, id))) toast("Deleted for everyone, and erased.");
    });
  }

  #receive(event) {
    if (event.conversation === this.#conversation?.name) this.#conversation.receive(event);
    if (!event.seen || event.seen.user === this.#api.user) this.#refreshInbox();
  }

  // The counts always come from the store, so they cannot drift.
  #refreshInbox = coalesce(async () => {
    this.#inbox = (await persist(() => this.#api.inbox())).conversations;
    this.#draw();
  });

  #setOnline(online) {
    this.#online = online;
    $("app").classList.toggle("online", online);
    $("status").textContent = online ? "Connected" : "Reconnecting…";
    $("offline").hidden = online;
    this.#draw();
  }

  #draw() {
    drawInbox(this.#inbox, this.#api.user, this.#conversation?.name);
    if (this.#conversation) this.#view.draw(this.#conversation, this.#outbox.items, { online: this.#online, fromTop: this.#fromTop });
  }
}

// attempt resolves to whether a request succeeded, and tells the user if it did not.
function attempt(failure, request) {
  return request.then(() => true, (error) => {
    toast(`${failure}: ${error.message}.`);
    return false;
  });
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
