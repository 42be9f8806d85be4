// Views describe the page with h(), and draw() changes only what differs, which keeps focus, scroll and
// selection. Nothing here parses markup, so text can only ever be text.

export const h = (tag, attributes, ...children) => ({ tag, attributes, children });

export const link = (url, ...children) =>
  /^https?:\/\//i.test(url ?? "")
    ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, children)
    : h("span", {}, children);

export function render(root, view) {
  const focused = document.activeElement;
  draw(root, [view]);
  // A browser drops the focus of a node that is moved.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function draw(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [node.key, node]));
  const nodes = [];
  children.flat(Infinity).forEach((view, index) => {
    if (!view && view !== 0) return;
    const key = `${view.tag} ${view.attributes?.key ?? index}`;
    const node = old.get(key) ?? (view.tag ? document.createElement(view.tag) : new Text());
    old.delete((node.key = key));
    if (view.tag) update(node, view);
    else if (node.data !== String(view)) node.data = view;
    nodes.push(node);
  });
  old.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, { attributes, children }) {
  for (const name of Object.keys({ ...node.given, ...attributes })) {
    const value = attributes[name];
    if (name === "key" || value === node.given?.[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value === undefined || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  node.given = attributes;
  draw(node, children);
}
