// The box in which a message is written or edited.

import { fieldValue } from "./dates.js";
import { $, ask } from "./dom.js";

const text = $("text");

// A request does not outlive its page.
const withoutSaving = (key, value) => (key === "saving" ? undefined : value);

export class Composer {
  #actions;
  #conversation;
  #drafts; // each conversation's text and edit; they outlive a reload, which the page may do by itself
  #editing = null; // the ID of the message, the draft that it has displaced, and whether it is being saved

  // actions has send(text, deliverAt), save(id, text), which resolves to whether it did, and editLast().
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
    $("stop-editing").onclick = () => this.#stopEditing();
    text.oninput = () => this.#update();
    text.onkeydown = (event) => this.#key(event);
  }

  open(conversation) {
    this.#keepDraft();
    this.#conversation = conversation;
    const { value = "", editing = null } = this.#drafts.get(conversation) ?? {};
    this.#editing = editing;
    text.placeholder = `Message ${conversation}`;
    this.#set(value);
    if (matchMedia("(hover: hover)").matches) text.focus(); // on a phone, the keyboard would cover the messages
  }

  edit(message) {
    this.#editing = { id: message.id, was: message.text, draft: this.#editing?.draft ?? text.value };
    this.#set(message.text);
    text.focus();
  }

  #keepDraft() {
    if (this.#conversation) this.#drafts.set(this.#conversation, { value: text.value, editing: this.#editing });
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
    if (editing) return this.#save(editing, value);
    this.#actions.send(value, deliverAt);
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
    const saved = unchanged || (await this.#actions.save(editing.id, value));
    editing.saving = false;
    if (saved && editing === this.#drafts.get(conversation)?.editing) this.#drafts.set(conversation, { value: editing.draft });
    if (saved && editing === this.#editing) this.#stopEditing();
    else this.#update();
  }

  #later() {
    const problem = (value) => (new Date(value) < Date.now() - 60_000 ? "Pick a time that is still to come." : "");
    ask($("later-dialog"), { value: fieldValue(Date.now() + 3_600_000), problem }, (value) => {
      this.#submit(new Date(value).toISOString());
    });
  }

  #set(value) {
    text.value = value;
    this.#update();
  }

  #update() {
    text.readOnly = Boolean(this.#editing?.saving); // or what is typed meanwhile would go with the edit
    $("editing").hidden = !this.#editing;
    $("later").hidden = Boolean(this.#editing);
    $("send").disabled = $("later").disabled = !text.value.trim();
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight}px`;
  }
}
