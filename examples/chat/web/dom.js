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
  const node = el("span", { class: room ? "avatar room" : "avatar", "aria-hidden": "true" }, room ? sign : letters[0].toUpperCase());
  node.style.setProperty("--hue", letters.reduce((hue, letter) => (hue * 37 + letter.codePointAt(0)) % 360, 0));
  return node;
}

export const linkTo = (conversation) => `#${encodeURIComponent(conversation)}`;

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
  const input = dialog.querySelector("input");
  if (input) {
    input.value = value;
    input.setCustomValidity("");
    input.oninput = () => input.setCustomValidity(problem(input.value));
  }
  dialog.querySelector("[type=button]").onclick = () => dialog.close();
  dialog.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    confirmed(input?.value);
  };
  dialog.showModal();
}

let toastTimer;

export function toast(text) {
  $("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").textContent = ""), 4000);
}
