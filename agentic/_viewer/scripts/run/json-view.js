// JSON whose lists and objects fold. It opens as far as fits in some lines, and wherever the search has a hit.

import { button, fill, make } from "#shared/dom.js";
import { entriesOf, isListOrObject, isObject, isString, plainText, prettyPrint, toOneLine } from "#shared/json.js";
import { formatCount, plural } from "#shared/numbers.js";

/** @import { Content } from "#shared/dom.js" */
/** @import { StyledText } from "#shared/json.js" */
/** @import { Search } from "#shared/search.js" */

const ITEMS_PER_PAGE = 100;
/** A hit that is deeper than this opens nothing more. */
const MAX_OPEN_DEPTH = 50;
const MAX_STRING_LENGTH = 300;
const MAX_PREVIEW_LENGTH = 60;
/** Longer JSON never fits on one line. */
const MAX_ONE_LINE_JSON = 200;
/** How many characters a line is taken to have before it wraps. */
const LINE_LENGTH = 80;
/** What a list or an object may take when the reader unfolds it. */
const LINES_WHEN_UNFOLDED = 40;

/** A value in a JSON text. Its children are read when they are first needed. */
class JsonNode {
  /** How many of its children are shown at first. 0 means that it is folded. */
  shownCount = 0;
  /** @type {JsonNode[] | undefined} */
  #children;

  /**
   * @param {string} json
   * @param {string} key The JSON of its name, if it is a member of an object.
   * @param {number} depth
   */
  constructor(json, key, depth) {
    this.json = json;
    this.key = key;
    this.depth = depth;
    const isOneLine = json.length <= MAX_ONE_LINE_JSON && !plainText(prettyPrint(json)).includes("\n");
    this.canFold = isListOrObject(json) && !isOneLine;
  }

  get children() {
    this.#children ??= entriesOf(this.json).map(([key, json]) => new JsonNode(json, key, this.depth + 1));
    return this.#children;
  }

  /** The JSON of an object with only this member or, for an item of a list, its own. */
  get jsonWithKey() {
    return this.key ? `{${this.key}:${this.json}}` : this.json;
  }

  /** About how many lines it takes while it is folded. */
  get lines() {
    if (this.canFold) return 1;
    const shown = this.json.slice(0, MAX_STRING_LENGTH);
    return Math.max(Math.ceil(shown.length / LINE_LENGTH), shown.split("\\n").length);
  }
}

export class JsonView {
  #search;

  /** @param {Search} search */
  constructor(search) {
    this.#search = search;
  }

  /**
   * @param {string} json
   * @param {number} maxLines
   */
  draw(json, maxLines) {
    const root = new JsonNode(json, "", 0);
    unfoldToFit(root, maxLines);
    return make("pre", "code json", this.#value(root));
  }

  /**
   * @param {JsonNode} node
   * @returns {Content}
   */
  #value(node) {
    if (!node.canFold) return this.#leaf(node);
    const element = make("span");
    const hasHit = node.depth < MAX_OPEN_DEPTH && this.#search.isInJson(node.json);
    if (hasHit) node.shownCount = Math.min(node.children.length, ITEMS_PER_PAGE);
    this.#fillContainer(element, node, hasHit);
    return element;
  }

  /**
   * @param {HTMLElement} element
   * @param {JsonNode} node
   * @param {boolean} hasHit
   */
  #fillContainer(element, node, hasHit) {
    const isOpen = node.shownCount > 0;
    const toggle = () => {
      if (isOpen) node.shownCount = 0;
      else unfoldToFit(node, LINES_WHEN_UNFOLDED);
      this.#fillContainer(element, node, hasHit);
      this.#search.highlight(element);
      element.querySelector("button")?.focus({ preventScroll: true });
    };
    const arrow = button("json-toggle", "", toggle);
    arrow.ariaLabel = isOpen ? "Fold" : "Unfold";
    arrow.ariaExpanded = String(isOpen);
    const closing = isObject(node.json) ? "}" : "]";
    if (isOpen) {
      fill(element, arrow, node.json[0], this.#children(node, hasHit), newLine(node.depth), closing);
      return;
    }
    const summary = make("span", "caption json-summary", summaryOf(node));
    summary.onclick = toggle;
    fill(element, arrow, node.json[0], summary, closing);
  }

  /**
   * Draws the first children, or those from the first hit on.
   * @param {JsonNode} node
   * @param {boolean} hasHit
   */
  #children(node, hasHit) {
    const { children, shownCount } = node;
    const hit = hasHit ? children.findIndex((child) => this.#search.isInJson(child.jsonWithKey)) : -1;
    const start = hit < shownCount ? 0 : hit;
    const stop = Math.min(start + shownCount, children.length);
    return [this.#more(node, 0, start), this.#lines(node, start, stop), this.#more(node, stop, children.length)];
  }

  /**
   * @param {JsonNode} node
   * @param {number} start
   * @param {number} stop
   */
  #lines({ children }, start, stop) {
    return children.slice(start, stop).map((child) => {
      const name = child.key && [make("span", "key", toOneLine(child.key)), ": "];
      return [newLine(child.depth), name, this.#value(child), child !== children.at(-1) && ","];
    });
  }

  /**
   * Makes a button that stands for a range of children, or nothing if the range is empty.
   * @param {JsonNode} node
   * @param {number} start
   * @param {number} stop
   * @returns {Content}
   */
  #more(node, start, stop) {
    if (start >= stop) return undefined;
    const end = Math.min(start + ITEMS_PER_PAGE, stop);
    const makeNextPage = () => [this.#lines(node, start, end), this.#more(node, end, stop)];
    return this.#expandable(newLine(node.depth + 1), `${formatCount(stop - start)} more`, makeNextPage);
  }

  /** @param {JsonNode} node */
  #leaf({ json, depth }) {
    if (!isString(json)) return coloured(prettyPrint(json));
    const text = toOneLine(json).replaceAll("\n", newLine(depth + 1));
    const makeWhole = () => make("span", "string", text);
    if (text.length <= 1.5 * MAX_STRING_LENGTH || this.#search.isInJson(json)) return makeWhole();
    const start = make("span", "string", text.slice(0, MAX_STRING_LENGTH), "… ");
    return this.#expandable(start, plural(text.length - MAX_STRING_LENGTH, "more character"), makeWhole);
  }

  /**
   * Draws some content and a button, which replaces both with the whole.
   * @param {Content} start
   * @param {string} label
   * @param {() => Content} makeWhole
   */
  #expandable(start, label, makeWhole) {
    const element = make("span");
    const expand = () => {
      this.#search.highlight(fill(element, makeWhole()));
      element.tabIndex = -1;
      element.focus({ preventScroll: true });
    };
    return fill(element, start, button("json-more", label, expand));
  }
}

/** @param {StyledText[]} pieces */
function coloured(pieces) {
  return pieces.map(({ text, className }) => (className ? make("span", className, text) : text));
}

/**
 * Unfolds a value level by level, for as long as it fits. Of the value itself, the first children may have to do.
 * @param {JsonNode} root
 * @param {number} maxLines
 */
function unfoldToFit(root, maxLines) {
  if (!root.canFold) return;
  let available = maxLines - 2; // the lines of its brackets
  root.shownCount = 0;
  for (const child of root.children) {
    if (available <= 0) break;
    available -= child.lines;
    root.shownCount += 1;
  }
  if (root.shownCount === root.children.length - 1) root.shownCount += 1; // the button would take that line
  const queue = root.children.slice(0, root.shownCount);
  for (const node of queue) {
    if (available <= 0) break;
    if (!node.canFold) continue;
    const needed = node.children.reduce((lines, child) => lines + child.lines, 1);
    if (needed > available) continue;
    available -= needed;
    node.shownCount = node.children.length;
    queue.push(...node.children);
  }
}

/**
 * Says what a folded value has: the number of a list's items, or an object's first members.
 * @param {JsonNode} node
 */
function summaryOf({ json, children }) {
  if (!isObject(json)) return plural(children.length, "item");
  const members = children.slice(0, 4).map((child) => `${toOneLine(child.key)}: ${child.canFold ? "…" : child.json}`);
  return `${members.join(", ").slice(0, MAX_PREVIEW_LENGTH)} …`;
}

/** @param {number} depth */
function newLine(depth) {
  return `\n${"  ".repeat(depth)}`;
}
