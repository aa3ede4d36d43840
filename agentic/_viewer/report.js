"use strict";
// Recorded text only ever becomes a text node. Only the rows in view exist, so a run's size doesn't matter.
const $ = (id) => document.getElementById(id);
const { nodes, docs, total, opening } = JSON.parse($("data").textContent);
const ROW = 28, LONG = 20000, CHATS = 20;
const SIGNS = { success: "✓", error: "✗", cancelled: "⊘", running: "…" };
const tree = $("tree");
let visible = [], selected = 0, query = "", matches = [];

// The nodes come parents first. Give each its parent, and the index at which its subtree ends.
const line = [];
nodes.forEach((node, index) => {
  node.depth ??= 0;
  while (line.length > node.depth) nodes[line.pop()].end = index;
  node.parent = line.at(-1);
  node.end = nodes.length;
  line.push(index);
});
const indexes = (test) => nodes.flatMap((node, index) => (test(node, index) ? [index] : []));
const hasChildren = (index) => nodes[index].end > index + 1;
const stopped = indexes((node, index) => node.status === "running" && !nodes.slice(index + 1, node.end).some((n) => n.status === "running"));
const errors = indexes((node) => node.origin);
const trouble = [...errors, ...stopped].sort((a, b) => a - b);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function duration(ms = 0) {
  if (ms < 1000) return `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  return ms < 120000 ? `${(ms / 1000).toFixed(1)} s` : `${(ms / 60000).toFixed(1)} min`;
}

function row(index, position) {
  const node = nodes[index], start = node.start ?? 0;
  const gist = (node.error ?? (node.output === "null" ? "" : node.output) ?? "").slice(0, 200);
  const label = make("span", "label",
    make("span", "twist", hasChildren(index) && (node.folded ? "▸" : "▾")),
    make("span", "sign", SIGNS[node.status]),
    make("span", "name", node.name),
    node.service && make("span", "tag", node.service),
    node.chats && make("span", "tag", "model"),
    make("span", "gist", gist));
  label.style.paddingLeft = `${Math.min(node.depth, 16) * 16}px`;
  const bar = make("span", "bar");
  bar.style.left = `${(100 * start) / (total || 1)}%`;
  bar.style.width = `${(100 * (node.status === "running" ? total - start : node.ms ?? 0)) / (total || 1)}%`;
  const took = node.status === "running" ? "" : duration(node.ms);
  const element = make("div", `row ${node.status}`, label, make("span", "took", took), make("span", "track", bar));
  element.classList.toggle("asks", Boolean(node.chats));
  element.classList.toggle("match", Boolean(query) && node.text.includes(query));
  element.style.top = `${position * ROW}px`;
  Object.assign(element, { id: `row-${index}`, role: "treeitem", ariaLevel: node.depth + 1, ariaSelected: index === selected });
  if (hasChildren(index)) element.ariaExpanded = !node.folded;
  element.onclick = (event) => {
    if (event.target.className === "twist") fold(index, !node.folded);
    select(index);
  };
  return element;
}

function draw() {
  const first = Math.max(Math.floor(tree.scrollTop / ROW) - 5, 0);
  const shown = visible.slice(first, first + Math.ceil(tree.clientHeight / ROW) + 10);
  $("rows").replaceChildren(...shown.map((index, offset) => row(index, first + offset)));
}

function layOut() {
  visible = [];
  for (let index = 0; index < nodes.length; index = nodes[index].folded ? nodes[index].end : index + 1) visible.push(index);
  $("rows").style.height = `${visible.length * ROW}px`;
}

function fold(index, folded) {
  nodes[index].folded = folded && hasChildren(index);
  layOut();
}

function ancestors(index) {
  const found = [];
  for (let at = nodes[index].parent; at !== undefined; at = nodes[at].parent) found.unshift(nodes[at]);
  return found;
}

function select(index) {
  if (index === undefined) return;
  selected = index;
  const closed = ancestors(index).filter((node) => node.folded);
  closed.forEach((node) => (node.folded = false));
  if (closed.length) layOut();
  const top = visible.indexOf(index) * ROW, bottom = top + ROW - tree.clientHeight;
  const isFar = top < tree.scrollTop - 2 * ROW || bottom > tree.scrollTop + 2 * ROW;
  tree.scrollTop = isFar ? top - tree.clientHeight / 2 : Math.max(Math.min(tree.scrollTop, top), bottom);
  tree.setAttribute("aria-activedescendant", `row-${index}`);
  const at = matches.indexOf(index);
  $("found").textContent = !query ? "" : at >= 0 ? `${at + 1} of ${matches.length}` : `${matches.length} found`;
  draw();
  describe(index);
}

function pretty(json) {
  // A number keeps its digits, which a double might not.
  const exact = (key, value, context) => (typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value);
  const value = JSON.parse(json, exact);
  return typeof value === "string" && value ? value : JSON.stringify(value, null, 2);
}

function marked(text) {
  const at = query ? text.toLowerCase().indexOf(query) : -1;
  return at < 0 ? [text] : [text.slice(0, at), make("mark", "", text.slice(at, at + query.length)), text.slice(at + query.length)];
}

function section(title, text, className) {
  if (!text) return [];
  const body = make("pre", className, ...marked(text.slice(0, LONG)));
  if (text.length > LONG) {
    const more = make("button", "", `Show all ${text.length.toLocaleString()} characters`);
    more.onclick = () => body.replaceChildren(...marked(text));
    body.append(more);
  }
  return [make("h3", "", title), body];
}

function chats(all, from) {
  const parts = all.slice(from, from + CHATS).flatMap((chat, offset) => [
    make("h3", "chat", `Model call ${from + offset + 1} · ${chat.about}`),
    ...Object.entries(chat.texts).flatMap(([title, text]) => section(title, text)),
    ...section("Error", chat.error, "error"),
  ]);
  if (all.length <= from + CHATS) return parts;
  const button = make("button", "", `Show more of the ${all.length} model calls`), more = make("p", "", button);
  button.onclick = () => more.replaceWith(...chats(all, from + CHATS));
  return [...parts, more];
}

function describe(index) {
  const node = nodes[index], doc = docs[node.doc ?? 0];
  const facts = [
    node.status !== "running" && duration(node.ms),
    `at ${duration(node.start)}`,
    node.tokens && `${node.tokens.toLocaleString()} tokens`,
    node.cost && `$${node.cost.toFixed(4)}`,
    !node.args && "its values were not saved",
  ];
  $("pane").replaceChildren(
    make("h2", "", [...ancestors(index), node].map((each) => each.step).join("/")),
    make("div", "facts", make("span", `badge ${node.status}`, node.status === "running" ? "unfinished" : node.status), " " + facts.filter(Boolean).join(" · ")),
    ...(doc ? [make("p", "", doc)] : []),
    ...section("Error", node.stack ?? node.error, "error"),
    ...section("Arguments", node.args && node.args !== "{}" && pretty(node.args)),
    ...section("Output", node.output && pretty(node.output)),
    ...section("Session", node.session && pretty(node.session)),
    ...chats(node.chats ?? [], 0),
  );
  $("pane").scrollTop = 0;
}

function step(list, backwards) {
  select(backwards ? list.findLast((index) => index < selected) ?? list.at(-1) : list.find((index) => index > selected) ?? list[0]);
}

function search() {
  query = $("search").value.toLowerCase();
  const text = (node) => [node.step, node.args, node.output, node.error, ...(node.chats ?? []).flatMap((chat) => Object.values(chat.texts))];
  matches = query ? indexes((node) => (node.text ??= text(node).join("\n").toLowerCase()).includes(query)) : [];
  select(matches[0] ?? selected);
}

function move(rows) {
  select(visible[Math.max(Math.min(visible.indexOf(selected) + rows, visible.length - 1), 0)]);
}

const isOpen = () => hasChildren(selected) && !nodes[selected].folded;
const toggle = () => (fold(selected, isOpen()), select(selected));
const TREE_KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(Math.floor(tree.clientHeight / ROW)),
  PageUp: () => move(-Math.floor(tree.clientHeight / ROW)),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowLeft: () => (isOpen() ? toggle() : select(nodes[selected].parent)),
  ArrowRight: () => (isOpen() ? move(1) : toggle()),
  Enter: toggle,
  " ": toggle,
};
const PAGE_KEYS = {
  "/": () => $("search").select(),
  n: () => step(matches),
  N: () => step(matches, true),
  e: () => step(trouble),
  E: () => step(trouble, true),
};
const SEARCH_KEYS = { Enter: (event) => step(matches, event.shiftKey), Escape: () => tree.focus(), ArrowDown: () => tree.focus() };

document.onkeydown = (event) => {
  const keys = event.target === $("search") ? SEARCH_KEYS : { ...PAGE_KEYS, ...(event.target === tree && TREE_KEYS) };
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key](event);
};
tree.onscroll = window.onresize = draw;
$("search").oninput = search;
$("error").onclick = () => (step(trouble), tree.focus());
$("error").disabled = !trouble.length;
$("error").textContent = errors.length ? `Next error (${errors.length})` : stopped.length ? "Where it stopped" : "No errors";
$("fold").onclick = () => {
  const folding = $("fold").textContent === "Fold all";
  nodes.forEach((node, index) => (node.folded = folding && node.depth > 0 && hasChildren(index)));
  $("fold").textContent = folding ? "Unfold all" : "Fold all";
  layOut();
  select(visible.findLast((index) => index <= selected));
};
$("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
};
$("scale").append(make("span", "", "0"), make("span", "", duration(total)));
layOut();
// A run that went wrong opens where it did.
select(nodes[0].status === "success" ? 0 : opening ?? stopped[0] ?? 0);
tree.focus();
