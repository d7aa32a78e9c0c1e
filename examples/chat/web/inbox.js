// Draws the list of conversations.

import { recent } from "./dates.js";
import { $, avatar, draw, el, linkTo } from "./dom.js";

const heading = (text) => el("h2", {}, text);

function entry({ name, unread, preview, time, current }) {
  return el("a", { class: "entry", href: linkTo(name), "data-name": name, "aria-current": current && "page" },
    avatar(name),
    el("span", { class: "name" }, name.slice(1)),
    time && el("time", {}, time),
    el("span", { class: "preview" }, preview),
    unread && el("span", { class: "badge", role: "img", "aria-label": `${unread} unread` }, unread > 99 ? "99+" : `${unread}`));
}

function previewOf({ name, last }, user) {
  if (!last) return "No messages yet";
  const text = last.text.slice(0, 120);
  if (last.author === user) return `You: ${text}`;
  return name.startsWith("#") ? `${last.author}: ${text}` : text;
}

// drawInbox also lists the open conversation, which the server knows only from its first message on.
export function drawInbox(inbox, user, open) {
  const all = !open || inbox.some(({ name }) => name === open) ? inbox : [...inbox, { name: open }];
  const section = (title, sign) => {
    const entries = all.filter(({ name }) => name.startsWith(sign)).map((summary) => [entry, {
      name: summary.name,
      unread: summary.unread,
      preview: previewOf(summary, user),
      time: summary.last && recent(summary.last.time),
      current: summary.name === open,
    }]);
    return entries.length ? [[heading, title], ...entries] : [];
  };
  draw($("inbox"), [...section("Rooms", "#"), ...section("Direct messages", "@")]);
  draw($("known"), inbox.map(({ name }) => [(value) => el("option", { value }), name]));
  const unread = inbox.reduce((sum, summary) => sum + summary.unread, 0);
  document.title = unread ? `(${unread > 99 ? "99+" : unread}) Braid chat` : "Braid chat";
}
