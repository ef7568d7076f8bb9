// A view describes its elements with `h`, and `patch` makes the page match.
// A string only ever becomes a text node, so markup from a model stays text.

/** `name` is a tag with classes, as in "p.muted". A child that is false or null leaves a gap. */
export function h(name, ...rest) {
  const hasProps = rest[0]?.constructor === Object;
  return new Sketch(name, hasProps ? rest.shift() : {}, rest.flat());
}

class Sketch {
  constructor(name, props, children) {
    Object.assign(this, { name, props, children });
  }
}

/** An element is kept, with its focus and what was typed, by its `key` or else its position. */
export function patch(parent, children) {
  let node = parent.firstChild;
  for (const child of children) {
    if (child?.props?.key) node = bringForward(parent, node, child.props.key);
    const next = node?.nextSibling;
    const fresh = child instanceof Sketch ? element(node, child) : text(node, child);
    if (!node) parent.append(fresh);
    else if (fresh !== node) node.replaceWith(fresh);
    node = next;
  }
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function bringForward(parent, place, key) {
  let found = place;
  while (found && found.sketch?.props.key !== key) found = found.nextSibling;
  return found && found !== place ? parent.insertBefore(found, place) : place;
}

function text(node, value) {
  const data = value === false ? "" : String(value ?? "");
  if (!(node instanceof Text)) return new Text(data);
  if (node.data !== data) node.data = data;
  return node;
}

function element(node, sketch) {
  let old = node?.sketch;
  if (old === sketch) return node;
  if (old?.name !== sketch.name || old.props.key !== sketch.props.key) {
    const [tag, ...classes] = sketch.name.split(".");
    node = document.createElement(tag);
    if (classes.length) node.className = classes.join(" ");
    old = { props: {} };
  }
  for (const name in { ...old.props, ...sketch.props }) {
    if (old.props[name] !== sketch.props[name])
      set(node, name, sketch.props[name], old.props[name]);
  }
  node.sketch = sketch;
  patch(node, sketch.children);
  return node;
}

function set(node, name, value, old) {
  if (name === "key") return;
  if (name === "style") node.style = value ?? "";
  else if (name.startsWith("on")) {
    node.removeEventListener(name.slice(2), old);
    node.addEventListener(name.slice(2), value);
  } else if (value == null || (value === false && !name.startsWith("aria")))
    node.removeAttribute(name);
  else node.setAttribute(name, value);
}

export let drawNow = () => {};
let isDue = false;

export function onRedraw(paint) {
  drawNow = paint;
}

/** Any number of calls before the next frame paint once. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    drawNow();
  });
}
