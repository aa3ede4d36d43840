// Making elements. Recorded text only ever becomes a text node, and it does so here.

const $ = (id) => document.getElementById(id);
const PLACE = document.documentElement.dataset.place;
const UNSAFE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

/** Spells out the characters that would hide or reverse the text around them. */
function visible(text) {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Replaces an element's children. They may be texts, elements or lists of them, and falsy ones are left out. */
function fill(element, ...children) {
  const fragment = new DocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child) fragment.append(typeof child === "string" ? visible(child) : child);
  }
  element.replaceChildren(fragment);
  return element;
}

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  return fill(element, children);
}

function button(className, label, onclick) {
  return Object.assign(make("button", className, label), { onclick, type: "button" });
}

function link(className, href, ...children) {
  return Object.assign(make("a", className, children), { href });
}

function titled(element, title) {
  element.title = visible(title);
  return element;
}

const ICONS = {
  function:
    "M6 3H5.5Q4 3 4 4.5V6.5Q4 8 2.5 8Q4 8 4 9.5V11.5Q4 13 5.5 13H6M10 3H10.5Q12 3 12 4.5V6.5Q12 8 13.5 8Q12 8 12 9.5V11.5Q12 13 10.5 13H10",
  agent: "M4.5 5.5H11.5Q13 5.5 13 7V11.5Q13 13 11.5 13H4.5Q3 13 3 11.5V7Q3 5.5 4.5 5.5ZM8 5.5V2.5M6 8.5V10M10 8.5V10",
  tool: "M9 2L3.5 9H7.5L7 14L12.5 7H8.5Z",
  model: "M8 2Q8.8 7.2 14 8Q8.8 8.8 8 14Q7.2 8.8 2 8Q7.2 7.2 8 2Z",
  error: "M4.5 4.5L11.5 11.5M11.5 4.5L4.5 11.5",
  killed: "M4.5 4.5H11.5V11.5H4.5Z",
  cancelled: "M8 3A5 5 0 1 0 8 13A5 5 0 1 0 8 3M4.5 11.5L11.5 4.5",
  running: "M8 3A5 5 0 1 0 8 13A5 5 0 1 0 8 3M8 5.5V8L10 9",
  chevron: "M6 4L10 8L6 12",
  theme: "M8 2A6 6 0 1 0 8 14A6 6 0 1 0 8 2M8 2V14M8 5H13M8 8H14M8 11H13",
};

function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICONS[name] ?? ICONS.running);
  return svg;
}

function badge(status) {
  return make("span", `badge ${status}`, status);
}

/** A label with its figure, for a list of class `figures`. Nothing if there is no figure. */
function figure(label, value, className) {
  return value && make("div", className, make("dt", "", label), make("dd", "", value));
}

/** Runs the action that `keys` has for this key, unless the browser's own shortcut is meant. */
function actOnKey(event, keys) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key](event);
}
