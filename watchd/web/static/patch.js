// Changes a part of the page into its fresh copy, node by node, so that typed text, focus and selections stay.
// An item marked data-keep keeps its place: a new one comes after it, and when it goes, it stays as a disabled note.
const KEPT_MS = 600_000;
const THE_READERS = ["open", "style", "data-moved"]; // attributes that the server knows nothing of
const OF_THE_PAGE = ["form_token", "back", "seen"]; // fields that say nothing of what a form does
const goneAt = new WeakMap();

// Nodes with the same key stand for the same thing. A form that would do something else is another form.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const form = node.matches("details") ? node.querySelector("form") : node.matches("form") && node;
  if (form) {
    const hidden = [...form.querySelectorAll("[type=hidden]")].filter((each) => !OF_THE_PAGE.includes(each.name));
    return JSON.stringify([node.nodeName, form.getAttribute("action"), hidden.map((each) => each.value)]);
  }
  const names = node.hasAttribute("id") ? ["id"] : ["class", "href", "name", "value"];
  return JSON.stringify([node.nodeName, names.map((name) => node.getAttribute(name))]);
}

const isKept = (node) => node.hasAttribute?.("data-keep");

function markGone(item, list) {
  if (goneAt.has(item)) return;
  goneAt.set(item, Date.now());
  for (const control of item.querySelectorAll("button, input, select")) control.disabled = true;
  const note = Object.assign(document.createElement("p"), { className: "gone" });
  note.textContent = `${item.dataset.keep} ${list.dataset.or ?? ""}`;
  item.append(note);
}

export function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.data = fresh.data);
  goneAt.delete(node);
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (THE_READERS.includes(name) || value === node.getAttribute(name)) continue;
    value === null ? node.removeAttribute(name) : node.setAttribute(name, value);
  }

  const unused = new Map();
  for (const child of node.childNodes) {
    const key = keyOf(child);
    unused.has(key) ? unused.get(key).push(child) : unused.set(key, [child]);
  }
  const children = [...fresh.childNodes].map((wanted) => {
    const child = unused.get(keyOf(wanted))?.shift();
    if (child) patch(child, wanted);
    return child ?? wanted;
  });
  for (const child of [...unused.values()].flat()) {
    if (isKept(child) && Date.now() - (goneAt.get(child) ?? Date.now()) < KEPT_MS) markGone(child, fresh);
    else child.remove();
  }

  if ([...node.children].some(isKept)) return node.append(...children.filter((child) => child.parentNode !== node));
  children.forEach((child, index) => node.childNodes[index] === child || node.insertBefore(child, node.childNodes[index]));
}
