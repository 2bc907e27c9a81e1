// Building and updating elements. Text enters the page only as text nodes.

const SVG_TAGS = new Set(["svg", "g", "path", "circle", "rect", "text", "title"]);
const MARKDOWN_TAG = /^(p|h[1-6]|blockquote|ul|ol|li|em|strong|s|a|table|thead|tbody|tr|th|td|pre|code|br|hr)$/;

/** `h("a.link", {href}, "text")`: an element, with classes, attributes and children. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.some(Boolean)) element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value != null) set(element, name, value);
  }
  for (const node of nodes(rest)) element.append(node);
  return element;
}

function set(element, name, value) {
  // The content security policy refuses a style attribute, and allows this.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** Make `parent` hold these children, keeping what is there: focus and selection survive. */
export function show(parent, ...children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(children).map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? updated(old, node) : node;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function updated(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (old !== fresh) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) set(old, name, value);
    for (const handler of ["onclick", "oninput", "onchange"]) old[handler] = fresh[handler];
    // A message never changes, so it is built once and then stands for itself.
    if (!("fixed" in fresh.dataset)) show(old, [...fresh.childNodes]);
  }
  return old;
}

/** Elements from the API's Markdown tree. The tags are checked here a second time. */
export function markdown(tree) {
  return tree.map((node) => {
    if (typeof node === "string") return node;
    const [tag, { href, start }, ...children] = node;
    if (!MARKDOWN_TAG.test(tag)) return markdown(children);
    const link = /^(https?:\/\/|mailto:)/i.test(href) && { href, target: "_blank", rel: "noreferrer" };
    return h(tag, link || { start }, markdown(children));
  });
}
