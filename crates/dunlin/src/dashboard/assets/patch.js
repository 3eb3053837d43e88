// Makes what is on the page match a newer copy of it, and touches only what differs, so that the
// focus, a selection, and text that is being typed all stay.

/**
 * @param {Element} shown
 * @param {Element} fresh It is taken apart.
 */
export function patch(shown, fresh) {
  patchAttributes(shown, fresh);
  // `output.js` fills that.
  if (!shown.hasAttribute("data-source")) patchChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (!fresh.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}

/**
 * A child with an id pairs with the one of that id, and the others pair in order.
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchChildren(shown, fresh) {
  const old = [...shown.childNodes];
  const byId = new Map(old.filter(idOf).map((node) => [idOf(node), node]));
  const unnamed = old.filter((node) => !idOf(node)).reverse();
  const wanted = [...fresh.childNodes].map((node) => {
    const pair = idOf(node) ? byId.get(idOf(node)) : unnamed.pop();
    byId.delete(idOf(node));
    if (pair?.nodeName !== node.nodeName) return node;
    if (pair instanceof Element && node instanceof Element) patch(pair, node);
    else if (pair.nodeValue !== node.nodeValue) pair.nodeValue = node.nodeValue;
    return pair;
  });

  const kept = new Set(wanted);
  old.filter((node) => !kept.has(node)).forEach((node) => node.remove());
  let next = shown.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}
