// Draws the open conversation, and keeps the reader's place in it.

import { clock, dateAndTime, day, upcoming } from "./dates.js";
import { $, avatar, draw, el, icon, iconButton, linkTo } from "./dom.js";

const groupMs = 5 * 60_000; // messages this close, by one author, share a heading
const preloadPx = 300;
const timeline = $("timeline");
const names = new Intl.ListFormat("en");

const edge = ({ text }) => el("p", { class: "edge" }, text);
const divider = ({ text, fresh }) => el("p", { class: fresh ? "divider new" : "divider" }, text);

export class View {
  #user;
  #actions;
  #shown; // the conversation whose messages were drawn last
  #pinned = true; // to the newest message
  #lookedAt = 0; // the scroll position when that was decided

  // actions has edit, delete and discard, each of which takes a message.
  constructor(user, actions) {
    this.#user = user;
    this.#actions = actions;
    new ResizeObserver(() => this.#pinned && this.scrollToEnd()).observe(timeline);
  }

  get #fromEnd() {
    return timeline.scrollHeight - timeline.scrollTop - timeline.clientHeight;
  }

  // Only scrolling up leaves the end: a window that shrinks does not.
  get #atEnd() {
    return this.#fromEnd < 40 || (this.#pinned && timeline.scrollTop >= this.#lookedAt);
  }

  scrollToEnd() {
    timeline.scrollTop = timeline.scrollHeight;
  }

  // reveal scrolls to a message that is loaded, and draws the eye to it.
  reveal({ offset }) {
    const node = timeline.querySelector(`[data-offset="${offset}"]`);
    node.scrollIntoView({ block: "nearest" });
    node.animate({ background: ["var(--tint)", "transparent"] }, 2000);
  }

  // draw shows a conversation, then what the outbox holds for it. A new one opens at its newest
  // message, or with fromTop at the first that is loaded.
  draw(conversation, outbox, { online, fromTop }) {
    const opening = conversation !== this.#shown;
    const stick = !opening && this.#pinned && this.#atEnd;
    const anchors = [...timeline.querySelectorAll("[data-offset]")]
      .map((node) => ({ offset: node.dataset.offset, bottom: node.offsetTop + node.offsetHeight }))
      .filter(({ bottom }) => bottom > timeline.scrollTop);
    const scrollTop = timeline.scrollTop;

    draw(timeline, this.#rows(conversation, outbox, online));
    if (conversation.loaded) this.#shown = conversation;
    if (opening) this.#pinned = !fromTop;

    if (opening && fromTop) timeline.scrollTop = 0;
    else if (opening || stick) this.scrollToEnd();
    else this.#restore(anchors, scrollTop);
    this.look(conversation);
  }

  // restore puts the first message that was in view, and still exists, back where it was.
  #restore(anchors, scrollTop) {
    for (const { offset, bottom } of anchors) {
      const node = timeline.querySelector(`[data-offset="${offset}"]`);
      if (!node) continue;
      const wanted = scrollTop + node.offsetTop + node.offsetHeight - bottom;
      if (wanted !== timeline.scrollTop) timeline.scrollTop = wanted;
      return;
    }
  }

  // look acts on what is in view: it loads more near either edge, and marks the newest message as read.
  look(conversation) {
    if (conversation !== this.#shown || !timeline.clientHeight) return;
    this.#pinned = !conversation.newer && this.#atEnd;
    this.#lookedAt = timeline.scrollTop;
    $("latest").hidden = this.#pinned;
    if (conversation.older && timeline.scrollTop < preloadPx) conversation.loadOlder();
    else if (conversation.newer && this.#fromEnd < preloadPx) conversation.loadNewer();
    if (this.#pinned && !document.hidden) conversation.markRead();
  }

  #rows(conversation, outbox, online) {
    const { name, messages, newer } = conversation;
    const stored = new Set(messages.filter(({ author }) => author === this.#user).map(({ id }) => id));
    const waiting = newer ? [] : outbox.filter((item) => item.conversation === name && !stored.has(item.id));
    const all = [...messages, ...waiting.map((item) => ({ ...item, author: this.#user, pending: true }))];
    const seenAt = this.#readers(conversation);
    const firstUnread = this.#firstUnread(conversation);

    const rows = [[edge, { text: topNote(conversation, all.length) }]];
    all.forEach((message, i) => {
      const previous = all[i - 1];
      const newDay = !previous || day(previous.time) !== day(message.time);
      if (newDay) rows.push([divider, { text: day(message.time), before: message.id }]);
      if (message === firstUnread) rows.push([divider, { text: "New", fresh: true }]);
      const first = newDay || message === firstUnread || previous.author !== message.author ||
        new Date(message.time) - new Date(previous.time) > groupMs;
      const note = message.pending ? pendingNote(message, online) : seenAt.get(message);
      const expiry = message.expiresAt && upcoming(message.expiresAt);
      rows.push([this.#message, { ...message, first, note, expiry }]);
    });
    return newer ? [...rows, [edge, { text: "Loading later messages…" }]] : rows;
  }

  // firstUnread returns nothing while that message may be on an earlier page.
  #firstUnread({ messages, older, unreadFrom }) {
    if (older && messages[0]?.offset > unreadFrom) return undefined;
    return messages.find(({ offset, author }) => offset >= unreadFrom && author !== this.#user);
  }

  // readers puts each other user under the last message that they have read, unless they wrote it.
  #readers({ messages, newer, seen }) {
    const readers = new Map();
    for (const [user, next] of seen) {
      const message = messages.findLast(({ offset }) => offset < next);
      if (!message || user === this.#user || user === message.author) continue;
      if (newer && message === messages.at(-1)) continue; // They may have read further.
      readers.set(message, [...(readers.get(message) ?? []), user]);
    }
    return new Map([...readers].map(([message, users]) => [message, `Seen by ${names.format(users.sort())}`]));
  }

  #message = (message) => {
    const { offset, author, time, text, edited, expiry, first, note, pending, refused } = message;
    const mine = author === this.#user;
    const states = { message: true, mine, first, pending, refused };
    const classes = Object.keys(states).filter((name) => states[name]);
    return el("article", { class: classes.join(" "), "data-offset": offset, "aria-label": author },
      first && !mine && avatar(`@${author}`),
      first && el("div", { class: "head" },
        !mine && el("a", { class: "author", dir: "auto", href: linkTo(`@${author}`), title: `Write to ${author}` },
          author),
        el("time", {}, clock(time))),
      // A tap focuses the bubble, which shows the actions.
      el("div", { class: "bubble", dir: "auto", title: dateAndTime(time), tabindex: -1 },
        el("span", { class: "text" }, text),
        ...(edited ? [" ", el("bdi", { class: "edited" }, "edited")] : []),
        ...(expiry ? [" ", el("bdi", { class: "expiry" }, icon("timer"), `until ${expiry}`)] : [])),
      mine && el("div", { class: "actions" },
        !pending && iconButton("edit", "Edit", () => this.#actions.edit(message)),
        !pending && iconButton("delete", "Delete for everyone", () => this.#actions.delete(message)),
        refused && iconButton("close", "Discard", () => this.#actions.discard(message))),
      note && el("div", { class: "note" }, note));
  };
}

function topNote({ name, loaded, older }, shown) {
  if (!loaded) return "Loading…";
  if (older) return "Loading earlier messages…";
  return shown ? `This is the start of ${name}.` : "No messages yet. Say hello.";
}

function pendingNote({ refused, deliverAt }, online) {
  if (refused) return `Not sent: ${refused}`;
  if (!online) return "Waiting for the server…";
  return deliverAt && "Scheduling…";
}
