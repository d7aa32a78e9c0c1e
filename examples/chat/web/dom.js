// Building blocks of the page. A string only ever becomes a text node or an attribute's value.

export const $ = (id) => document.getElementById(id);

// el makes an element. It leaves out attributes and children that are false or missing.
export function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value || value === 0) node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

export function iconButton(name, label, click) {
  return el("button", { type: "button", class: `icon ${name}`, title: label, "aria-label": label, click }, icon(name));
}

// avatar draws a #room or a @user.
export function avatar(name) {
  const [sign, ...letters] = name;
  const room = sign === "#";
  const initial = room ? sign : letters[0].toUpperCase();
  const node = el("span", { class: room ? "avatar room" : "avatar", "aria-hidden": "true" }, initial);
  node.style.setProperty("--hue", letters.reduce((hue, letter) => (hue * 37 + letter.codePointAt(0)) % 360, 0));
  return node;
}

// A room's link is its name, such as /#design, and a person's is /#@bob.
export const linkTo = (conversation) => conversation.replace(/^@/, "#@");

// isolated holds a user's text, which runs in its own direction.
export const isolated = (className, text) => el("span", { class: className, dir: "auto" }, text);

const drawn = new WeakMap();

// draw makes a parent show rows of [build, data]. A row whose data is unchanged keeps its node, and
// with that the focus and the selection.
export function draw(parent, rows) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  for (const [build, data] of rows) {
    const key = build.name + JSON.stringify(data);
    after.set(key, before.get(key) ?? build(data));
  }
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  let next = parent.firstChild;
  for (const node of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);
}

// ask shows a dialog, and calls back with its field's value if the user confirms it.
export function ask(dialog, { value = "", problem = () => "" }, confirmed) {
  const field = dialog.querySelector("input, select");
  const validate = () => field?.setCustomValidity(problem(field.value));
  if (field) {
    field.value = value;
    field.setCustomValidity("");
    field.oninput = validate;
  }
  dialog.querySelector("[type=button]").onclick = () => dialog.close();
  dialog.onsubmit = (event) => {
    event.preventDefault();
    validate(); // A time may have passed since it was picked.
    if (!event.target.reportValidity()) return;
    dialog.close();
    confirmed(field?.value);
  };
  dialog.showModal();
}

let toastTimer;

export function toast(text) {
  $("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 4000);
}

// attempt resolves to whether a request succeeded, and tells the user if it did not.
export function attempt(failure, request) {
  return request.then(() => true, (error) => {
    toast(`${failure}: ${error.message}.`);
    return false;
  });
}
