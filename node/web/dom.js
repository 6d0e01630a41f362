// Building and updating elements. Text only ever becomes text nodes, never markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
/** What the keyboard can reach. */
export const CONTROLS = "a, button, summary";

/**
 * Makes an element. Children may be nested lists; null and false are left out. The attribute
 * `onclick` takes a function, and `data-key` tells `update` which element this one is.
 */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** Like `h`, for SVG. */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

export function byId(id) {
  return document.getElementById(id);
}

/**
 * Gives `element` these children. It always ends up showing all of them, and only what differs is
 * touched, so that the focus and the selection stay.
 */
export function update(element, ...children) {
  const aroundFocus = focusAndItsAncestors(element);
  patchChildren(element, h("div", {}, children));
  if (aroundFocus.length > 0 && document.activeElement !== aroundFocus[0]) {
    focusNearest(aroundFocus);
  }
}

function focusAndItsAncestors(root) {
  const elements = [];
  for (let each = document.activeElement; root.contains(each); each = each.parentElement) {
    elements.push(each);
  }
  return elements;
}

/** When the focused element has moved or gone, the keyboard goes on from as near as it can. */
function focusNearest(elements) {
  for (const element of elements.filter((each) => each.isConnected)) {
    const control = element.matches(CONTROLS) ? element : element.querySelector(CONTROLS);
    if (control) {
      control.focus({ preventScroll: true });
      return;
    }
  }
}

function patchChildren(parent, model) {
  const existing = childrenByIdentity(parent);
  const wanted = childrenByIdentity(model);
  for (const [identity, child] of existing) {
    if (!wanted.has(identity)) child.remove();
  }
  let place = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const old = existing.get(identity);
    if (old) patch(old, fresh);
    if (old && old === place) place = place.nextSibling;
    else parent.insertBefore(old ?? fresh, place);
  }
}

/** A child is known by its kind, by its key or else its first class, and by its rank among those. */
function childrenByIdentity(parent) {
  const seen = new Map();
  const children = new Map();
  for (const child of parent.childNodes) {
    const kind = `${child.nodeName} ${child.dataset?.key ?? child.classList?.[0]}`;
    const rank = seen.get(kind) ?? 0;
    seen.set(kind, rank + 1);
    children.set(`${rank} ${kind}`, child);
  }
  return children;
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return;
  }
  node.onclick = model.onclick;
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of node.getAttributeNames()) {
    // Whether a <details> is open is for the reader to say.
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  patchChildren(node, model);
}
