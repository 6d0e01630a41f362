// Building and updating elements. Text only ever becomes text nodes, never markup.

/** Makes an element. Children may be nested lists; null and false are left out. */
export function h(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** Like `h`, for SVG. */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (present(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

function present(value) {
  return value !== null && value !== undefined && value !== false;
}

/** A list that is being pointed at or tabbed through. On a touch screen, `:hover` sticks. */
const IN_USE = `.card:has(:is(table, .pager):is(:focus-within${
  matchMedia("(hover: hover)").matches ? ", :hover" : ""
}))`;

/**
 * Gives `element` these children, touching only what differs, so that focus and selection stay.
 * A list that is in use holds still.
 */
export function update(element, ...children) {
  patchChildren(element, h("div", {}, children));
}

function patchChildren(element, model) {
  const wanted = [...model.childNodes];
  // Something has come or gone beside it, and would move it.
  if (wanted.length !== element.childNodes.length && element.querySelector(IN_USE)) return;
  while (element.childNodes.length > wanted.length) element.lastChild.remove();
  wanted.forEach((child, index) => {
    const old = element.childNodes[index];
    if (!old) element.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (!old.isEqualNode(child)) patch(old, child);
  });
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  if (node.matches(IN_USE)) return;
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patchChildren(node, model);
}
