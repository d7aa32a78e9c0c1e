// Draws the list of conversations.

import { hasExpired, recent } from "./dates.js";
import { $, avatar, draw, el, isolated, linkTo } from "./dom.js";

const heading = (text) => el("h2", {}, text);
const option = (value) => el("option", { value });
const count = (unread) => (unread > 99 ? "99+" : `${unread}`);

function entry({ name, unread, label, text, time, current }) {
  return el("a", { class: "entry", href: linkTo(name), "data-name": name, "aria-current": current && "page" },
    avatar(name),
    isolated("name", name.slice(1)),
    time && el("time", {}, time),
    el("span", { class: "preview" },
      label && el("span", { class: "label" }, el("bdi", {}, label), ": "),
      isolated("text", text.slice(0, 120))),
    unread && el("span", { class: "badge", role: "img", "aria-label": `${unread} unread` }, count(unread)));
}

function previewOf({ name, last, scheduled, waiting, joined = true }, user) {
  if (last && hasExpired(last)) return { text: "" };
  if (last) {
    const label = last.author === user ? "You" : name.startsWith("#") && last.author;
    return { label, text: last.text, time: recent(last.time) };
  }
  if (scheduled) return { label: "Scheduled", text: scheduled[0].text };
  if (waiting) return { label: "Waiting", text: waiting };
  return { text: joined ? "No messages yet" : "Open to join" };
}

// drawInbox also lists the open conversation and those in the outbox, which may have no message on the server.
export function drawInbox({ conversations, rooms }, { user, open, outbox }) {
  const own = new Map(conversations.map((summary) => [summary.name, summary]));
  for (const { conversation: name, text } of outbox) if (!own.has(name)) own.set(name, { name, waiting: text });
  if (open && !own.has(open)) own.set(open, { name: open });
  const others = (rooms ?? []).filter((name) => !own.has(name));

  const section = (title, summaries) => {
    const entries = summaries.map((summary) => [entry, {
      name: summary.name,
      unread: summary.unread,
      current: summary.name === open,
      ...previewOf(summary, user),
    }]);
    return entries.length ? [[heading, title], ...entries] : [];
  };
  const withSign = (sign) => [...own.values()].filter(({ name }) => name.startsWith(sign));
  draw($("inbox"), [
    ...section("Rooms", withSign("#")),
    ...section("Direct messages", withSign("@")),
    ...section("Other rooms", others.map((name) => ({ name, joined: false }))),
  ]);
  draw($("known"), [...own.keys(), ...others].map((name) => [option, name]));
  const unread = conversations.reduce((sum, summary) => sum + summary.unread, 0);
  document.title = unread ? `(${count(unread)}) Braid chat` : "Braid chat";
}
