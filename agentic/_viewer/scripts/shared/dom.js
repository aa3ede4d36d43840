// Finding and making elements. Recorded text only ever becomes a text node, and it does so here.

/** @import { Ending, Status } from "#data.js" */

/** @typedef {Node | string | false | 0 | null | undefined | Content[]} Content Falsy content is left out. */
/** @typedef {Record<string, (event: KeyboardEvent) => void>} KeyActions What each key does. */

/** Where the page is shown. */
export const PLACE = /** @type {"file" | "notebook" | "server"} */ (document.documentElement.dataset.place);

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is its purpose
const CONTROL_CHARACTERS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** The outline of each icon, on a grid of 16 by 16. @type {Record<string, string>} */
const ICONS = {
  function:
    "M6 3H5.5Q4 3 4 4.5V6.5Q4 8 2.5 8Q4 8 4 9.5V11.5Q4 13 5.5 13H6M10 3H10.5Q12 3 12 4.5V6.5Q12 8 13.5 8Q12 8 12 9.5V11.5Q12 13 10.5 13H10",
  agent: "M4.5 5.5H11.5Q13 5.5 13 7V11.5Q13 13 11.5 13H4.5Q3 13 3 11.5V7Q3 5.5 4.5 5.5ZM8 5.5V2.5M6 8.5V10M10 8.5V10",
  tool: "M9 2L3.5 9H7.5L7 14L12.5 7H8.5Z",
  retriever: "M7 3A4 4 0 1 0 7 11A4 4 0 1 0 7 3M10 10L13.5 13.5",
  model: "M8 2Q8.8 7.2 14 8Q8.8 8.8 8 14Q7.2 8.8 2 8Q7.2 7.2 8 2Z",
  error: "M4.5 4.5L11.5 11.5M11.5 4.5L4.5 11.5",
  killed: "M4.5 4.5H11.5V11.5H4.5Z",
  cancelled: "M8 3A5 5 0 1 0 8 13A5 5 0 1 0 8 3M4.5 11.5L11.5 4.5",
  running: "M8 3A5 5 0 1 0 8 13A5 5 0 1 0 8 3M8 5.5V8L10 9",
  warning: "M8 2.5L14 13H2ZM8 6.5V9M8 11V11.1",
  chevron: "M6 4L10 8L6 12",
  theme: "M8 2A6 6 0 1 0 8 14A6 6 0 1 0 8 2M8 2V14M8 5H13M8 8H14M8 11H13",
};

/**
 * Returns the first element that matches a selector. Throws unless there is one of the given class.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(selector, type) {
  const element = document.querySelector(selector);
  if (!(element instanceof type)) throw new Error(`The page has no ${type.name} at ${selector}`);
  return element;
}

/**
 * Returns the HTML elements that match a selector.
 * @param {string} selector
 */
export function findAll(selector) {
  return [...document.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

/**
 * Returns the template's element with this id.
 * @param {string} id
 */
export function byId(id) {
  return find(`#${id}`, HTMLElement);
}

/**
 * Returns the element at which a key press or a click was aimed.
 * @param {Event} event
 */
export function targetOf(event) {
  return /** @type {Element} */ (event.target);
}

/**
 * Escapes the characters that would hide or reverse the text around them.
 * @param {string} text
 */
export function escapeControls(text) {
  return text.replace(CONTROL_CHARACTERS, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return `\\u${code.padStart(4, "0")}`;
  });
}

/**
 * Replaces an element's children, and returns the element.
 * @template {Element} T
 * @param {T} element
 * @param {Content[]} children
 */
export function fill(element, ...children) {
  const fragment = new DocumentFragment();
  append(fragment, children);
  element.replaceChildren(fragment);
  return element;
}

/**
 * @param {DocumentFragment} fragment
 * @param {Content} content
 */
function append(fragment, content) {
  if (Array.isArray(content)) {
    for (const child of content) append(fragment, child);
  } else if (typeof content === "string") {
    if (content) fragment.append(escapeControls(content));
  } else if (content) {
    fragment.append(content);
  }
}

/**
 * Tells whether `fill` would leave all of this content out.
 * @param {Content} content
 * @returns {boolean}
 */
export function isEmpty(content) {
  return Array.isArray(content) ? content.every(isEmpty) : !content;
}

/**
 * Makes an element.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tagName
 * @param {Content[]} children
 */
export function make(tagName, className = "", ...children) {
  const element = document.createElement(tagName);
  if (className) element.className = className;
  return fill(element, children);
}

/**
 * @param {string} className
 * @param {Content} label
 * @param {() => void} onClick
 */
export function button(className, label, onClick) {
  const element = make("button", className, label);
  element.type = "button";
  element.onclick = onClick;
  return element;
}

/**
 * @param {string} className
 * @param {string} href
 * @param {Content} label
 */
export function link(className, href, label) {
  const element = make("a", className, label);
  element.href = href;
  return element;
}

/**
 * Gives an element a tooltip, and returns the element.
 * @param {HTMLElement} element
 * @param {string} tooltip
 */
export function withTooltip(element, tooltip) {
  element.title = escapeControls(tooltip);
  return element;
}

/** @param {string} name A key of `ICONS`. Any other name gives a clock. */
export function icon(name) {
  const path = document.createElementNS(SVG_NAMESPACE, "path");
  path.setAttribute("d", ICONS[name] ?? ICONS.running);
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.append(path);
  return svg;
}

/** @param {Status | Ending} status */
export function statusBadge(status) {
  return make("span", `badge ${status}`, status);
}

/**
 * Makes a small label, whose colour follows from its word.
 * @param {Status | Ending | "new" | "changed" | "reused" | "retried" | "diverged"} word
 */
export function tag(word) {
  return make("span", `tag ${word}`, word);
}

/**
 * Makes a labelled value for a list of class `figures`, or nothing if the value is falsy.
 * @param {string} label
 * @param {Content} value
 */
export function figure(label, value, className = "") {
  return value && make("div", className, make("dt", "", label), make("dd", "", value));
}

/**
 * Runs the action for the key that was pressed, unless the browser's own shortcut is meant.
 * @param {KeyboardEvent} event
 * @param {KeyActions} actions
 */
export function handleKey(event, actions) {
  const isForBrowser = event.ctrlKey || event.metaKey || event.altKey || event.isComposing;
  if (isForBrowser || !Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key](event);
}
