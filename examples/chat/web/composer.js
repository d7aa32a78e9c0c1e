// The box in which a message is written or edited.

import { isDeleted } from "./conversation.js";
import { fieldValue } from "./dates.js";
import { $, ask, toast } from "./dom.js";

const maxLength = 4000; // in characters, each of which takes at most four of the server's 16 KiB
const countFrom = 3600; // the length from which the count shows
const text = $("text");

const length = () => [...text.value.trim()].length;

// A request does not outlive its page.
const withoutSaving = (key, value) => (key === "saving" ? undefined : value);

export class Composer {
  #actions;
  #conversation;
  #drafts; // each conversation's text, edit and lifetime; they outlive a reload, which the page may do by itself
  #editing = null; // the message's ID and offset, the draft that it has displaced, and whether it is being saved
  #lifetime = 0; // of the messages that are sent, in seconds; zero is for ever

  // actions has send(draft), save(id, text), which resolves to whether the edit is over, and editLast().
  constructor(user, actions) {
    this.#actions = actions;
    this.#drafts = new Map(JSON.parse(sessionStorage.getItem(`drafts/${user}`)));
    onpagehide = () => {
      this.#keepDraft();
      sessionStorage.setItem(`drafts/${user}`, JSON.stringify([...this.#drafts], withoutSaving));
    };
    $("composer").onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    $("later").onclick = () => this.#later();
    $("timer").onclick = () => this.#askLifetime();
    $("stop-editing").onclick = () => this.#stopEditing();
    text.oninput = () => this.#update();
    text.onkeydown = (event) => this.#key(event);
  }

  open(conversation) {
    this.#keepDraft();
    this.#conversation = conversation;
    const { value = "", editing = null, lifetime = 0 } = this.#drafts.get(conversation) ?? {};
    this.#lifetime = lifetime;
    this.#editing = editing;
    text.placeholder = `Message ${conversation}`;
    this.#set(value);
    if (matchMedia("(hover: hover)").matches) text.focus(); // on a phone, the keyboard would cover the messages
  }

  edit({ id, offset, text: was }) {
    this.#editing = { id, offset, was, draft: this.#editing?.draft ?? text.value };
    this.#set(was);
    text.focus();
  }

  get isEmpty() {
    return !text.value;
  }

  // deleted ends a conversation's edit if its message is among some that have been deleted.
  deleted(conversation, ranges) {
    const editing = this.#editIn(conversation);
    if (editing && isDeleted(editing, ranges)) this.#endEdit(conversation, editing);
  }

  #editIn(conversation) {
    return conversation === this.#conversation ? this.#editing : this.#drafts.get(conversation)?.editing;
  }

  // endEdit puts back the draft that an edit has displaced, unless that edit is over already.
  #endEdit(conversation, editing) {
    if (editing !== this.#editIn(conversation)) return;
    if (conversation === this.#conversation) this.#stopEditing();
    else Object.assign(this.#drafts.get(conversation), { value: editing.draft, editing: null });
  }

  #keepDraft() {
    if (!this.#conversation) return;
    this.#drafts.set(this.#conversation, { value: text.value, editing: this.#editing, lifetime: this.#lifetime });
  }

  #stopEditing() {
    const { draft } = this.#editing;
    this.#editing = null;
    this.#set(draft);
    text.focus();
  }

  #key(event) {
    if (event.isComposing || event.shiftKey || event.altKey) return;
    if (event.key === "Enter") this.#submit();
    else if (event.key === "Escape" && this.#editing) this.#stopEditing();
    else if (event.key === "ArrowUp" && !text.value) this.#actions.editLast();
    else return;
    event.preventDefault();
  }

  #submit(deliverAt) {
    const value = text.value.trim();
    const editing = this.#editing;
    if (!value || editing?.saving) return;
    if (length() > maxLength) return toast(`Not sent: a message has at most ${maxLength.toLocaleString()} characters.`);
    if (editing) return this.#save(editing, value);
    this.#actions.send({ text: value, deliverAt, lifetime: this.#lifetime });
    this.#set("");
    text.focus();
  }

  // The user may be in another conversation by the time of the answer.
  async #save(editing, value) {
    const conversation = this.#conversation;
    const unchanged = value === editing.was;
    editing.was = null; // a request may take effect and never be answered
    editing.saving = true;
    this.#update();
    const over = unchanged || (await this.#actions.save(editing.id, value));
    editing.saving = false;
    if (over) this.#endEdit(conversation, editing);
    this.#update();
  }

  #later() {
    const problem = (value) => (new Date(value) <= Date.now() ? "Pick a time that is still to come." : "");
    ask($("later-dialog"), { value: fieldValue(Date.now() + 3_600_000), problem }, (value) => {
      this.#submit(new Date(value).toISOString());
    });
  }

  #askLifetime() {
    ask($("timer-dialog"), { value: this.#lifetime }, (value) => {
      this.#lifetime = Number(value);
      this.#update();
      text.focus();
    });
  }

  #set(value) {
    text.value = value;
    this.#update();
  }

  #update() {
    text.readOnly = Boolean(this.#editing?.saving); // or what is typed meanwhile would go with the edit
    $("editing").hidden = !this.#editing;
    $("later").hidden = $("timer").hidden = Boolean(this.#editing);
    $("disappearing").hidden = !this.#lifetime || Boolean(this.#editing);
    $("lifetime").textContent = $("timer-dialog").querySelector(`[value="${this.#lifetime}"]`).textContent;
    $("count").hidden = length() < countFrom;
    $("count").textContent = `${length().toLocaleString()} / ${maxLength.toLocaleString()}`;
    $("count").classList.toggle("over", length() > maxLength);
    $("send").disabled = $("later").disabled = !length() || length() > maxLength;
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight}px`;
  }
}
