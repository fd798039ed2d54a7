// The document as a person sees it: each open shadow root in its host's place, and each slot filled.

const inert = document.implementation.createHTMLDocument("");

function roots(root = document, found = []) {
  found.push(root);
  for (const element of root.querySelectorAll("*")) if (element.shadowRoot) roots(element.shadowRoot, found);
  return found;
}

function shownChildren(node) {
  const unslot = child => child instanceof HTMLSlotElement && child.getRootNode() instanceof ShadowRoot
    ? child.assignedNodes({flatten: true}) : child;
  const own = [...node.childNodes];
  // A child that no slot takes is not shown, but it may be data, such as JSON-LD.
  return (node.shadowRoot ? [...node.shadowRoot.childNodes, ...own.filter(child => !child.assignedSlot)] : own).flatMap(unslot);
}

const STATEFUL = "input:not([type=password], [type=file]), textarea, option";
const isToggle = input => input.type === "checkbox" || input.type === "radio";

// What a control shows is not in its markup once a script or a person has changed it. A password stays out.
function hasChanged(control) {
  if (control instanceof HTMLOptionElement) return control.selected !== control.defaultSelected;
  return isToggle(control) ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

function showState(node, copy) {
  if (node instanceof HTMLTextAreaElement) copy.textContent = node.value;
  else if (node.localName === "noscript") copy.innerHTML = node.innerHTML;  // its text would be escaped in a copy
  else if (!(node instanceof HTMLElement && node.matches(STATEFUL) && hasChanged(node))) return;
  else if (node instanceof HTMLOptionElement) copy.toggleAttribute("selected", node.selected);
  else if (isToggle(node)) copy.toggleAttribute("checked", node.checked);
  else copy.setAttribute("value", node.value);
}

// Chromium makes this copy many times faster than `flatCopy` does.
function withState(root) {
  if (![...root.querySelectorAll(STATEFUL)].some(hasChanged)) return root;
  const copy = inert.importNode(root, true), selector = `${STATEFUL}, noscript`;
  const copies = copy.querySelectorAll(selector);
  root.querySelectorAll(selector).forEach((node, place) => showState(node, copies[place]));
  return copy;
}

// A copy that loads nothing and runs nothing. `extra` has nodes to put first in some parents, and `originals`
// learns what each element is a copy of.
function flatCopy(node, extra, originals) {
  const copy = inert.importNode(node, node instanceof HTMLTemplateElement);
  originals?.set(copy, node);
  showState(node, copy);
  for (const child of extra?.get(node) ?? []) copy.appendChild(child.cloneNode(true));
  if (node instanceof HTMLTextAreaElement || node.localName === "noscript") return copy;
  for (const child of wholeRow(node) ?? shownChildren(node)) copy.appendChild(flatCopy(child, extra, originals));
  return copy;
}

// The elements that match in the tree that the response will have.
function matches(selector) {
  if (roots().length === 1) return [...document.querySelectorAll(selector)];
  const originals = new Map(), holder = inert.createDocumentFragment();
  holder.append(flatCopy(document.documentElement, null, originals));
  return Array.from(holder.querySelectorAll(selector), copy => originals.get(copy));
}

function size() {
  let elements = 0, text = 0;
  for (const root of roots()) {
    elements += root.querySelectorAll("*").length;
    text += (root.documentElement ?? root).textContent?.length ?? 0;
  }
  return {elements, text};
}

function digest() {
  let hash = 0n;
  for (const root of roots()) {
    const links = Array.from(root.querySelectorAll("a[href], img"), each => each.getAttribute("href") ?? each.getAttribute("src"));
    const text = `${(root.documentElement ?? root).textContent} ${links}`;
    let low = 0, high = 0;
    for (let n = 0; n < text.length; n++) {
      low = Math.imul(low, 31) + text.charCodeAt(n) | 0;
      high = Math.imul(high ^ text.charCodeAt(n), 16777619);
    }
    hash = BigInt.asUintN(64, hash * 33n + (BigInt(high) << 32n) + BigInt(low));
  }
  return String(hash);
}

// The start of each text in the page, once.
function texts() {
  const found = new Set();
  for (const root of roots()) {
    const walker = document.createTreeWalker(root.body ?? root, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) found.add(walker.currentNode.data.trim().slice(0, 80).toWellFormed());
  }
  found.delete("");
  return found;
}

function someTexts() {
  const all = [...texts()], step = Math.ceil(all.length / 300);
  return all.filter((_, place) => place % step === 0);
}

function textsAmong(sought) {
  const all = texts();
  return sought.filter(text => all.has(text));
}

function html(extra) {
  const root = document.documentElement;
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  return doctype + (root ? (extra.size || wideRows.size || roots().length > 1 ? flatCopy(root, extra) : withState(root)).outerHTML : "");
}
