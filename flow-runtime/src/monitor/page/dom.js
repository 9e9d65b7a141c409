// Building the page. Text only ever enters it as a text node, so no name or error is read as markup.

const SVG_TAGS = ["svg", "g", "rect", "path", "line", "text", "marker", "polyline"];

export const byId = (id) => document.getElementById(id);

export function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child !== null));
  return element;
}

// Gives `parent` these children. What has not changed is left in place, so a selection in it lasts.
export function update(parent, children) {
  const wanted = make("div", {}, ...children).childNodes;
  const keyOf = (node) => node.getAttribute?.("data-key");
  const keys = new Set([...wanted].map(keyOf));
  for (const old of [...parent.childNodes]) {
    if (keyOf(old) && !keys.has(keyOf(old))) old.remove();
  }
  [...wanted].forEach((child, index) => {
    const old = parent.childNodes[index];
    if (old?.nodeName !== child.nodeName || keyOf(old) !== keyOf(child)) parent.insertBefore(child, old ?? null);
    else if (!old.isEqualNode(child)) mend(old, child);
  });
  while (parent.childNodes.length > children.filter((child) => child !== null).length) parent.lastChild.remove();
}

function mend(old, child) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = child.data;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (!child.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of child.attributes) old.setAttribute(name, value);
  update(old, [...child.childNodes]);
}
