// Finding the reader's query in a text, and highlighting it on the page.

import { escapeControls, make } from "#shared/dom.js";
import { toOneLine } from "#shared/json.js";

const MAX_HIGHLIGHTS = 500;
/** The page's own words, and text that is highlighted already. */
const NOT_HIGHLIGHTED = "mark, button, select, h3, dt, .caption";

/** A query, which ignores case. An empty one is found nowhere. */
export class Search {
  #pattern;
  /** Whether the query may be for a control character, which the page shows with a backslash. */
  #hasBackslash;

  constructor(query = "") {
    this.query = query;
    const shown = escapeControls(query);
    const literal = shown.replace(/[^\w\s]/gu, anySpelling);
    // A value is searched on one line and shown on several, so any white space stands for any other.
    this.#pattern = new RegExp(literal.replace(/(?<=\S)\s+/g, "\\s+"), "iu");
    this.#hasBackslash = shown.includes("\\");
  }

  /**
   * Returns the position of the first match in a text, or -1.
   * @param {string | undefined} text
   */
  indexIn(text) {
    if (!this.query || !text) return -1;
    const searched = this.#hasBackslash ? escapeControls(text) : text;
    return searched.search(this.#pattern);
  }

  /** @param {string | undefined} text */
  isIn = (text) => this.indexIn(text) >= 0;

  /** @param {string | undefined} json */
  isInJson = (json) => Boolean(this.query) && json !== undefined && this.isIn(toOneLine(json));

  /**
   * Wraps each match in a `mark` element, even a match that runs over several text nodes.
   * @param {Element} element
   */
  highlight(element) {
    if (!this.query) return;
    const matches = this.#matchesIn(element.textContent);
    let end = 0;
    for (const node of textNodesIn(element)) {
      const start = end;
      end += node.length;
      if (node.parentElement?.closest(NOT_HIGHLIGHTED)) continue;
      const overlapping = matches.filter((match) => match.start < end && match.end > start);
      // From the back, because each mark splits the node.
      for (const match of overlapping.reverse()) {
        const range = new Range();
        range.setStart(node, Math.max(match.start, start) - start);
        range.setEnd(node, Math.min(match.end, end) - start);
        range.surroundContents(make("mark"));
      }
    }
  }

  /** @param {string} text */
  #matchesIn(text) {
    const matches = [];
    for (const match of text.matchAll(new RegExp(this.#pattern, "giu"))) {
      matches.push({ start: match.index, end: match.index + match[0].length });
      if (matches.length === MAX_HIGHLIGHTS) break;
    }
    return matches;
  }
}

/**
 * Returns a pattern for a character as it is, and as JSON in a text may have escaped it, such as `\u00fc` for "ü".
 * @param {string} character
 */
function anySpelling(character) {
  const plain = character.replace(/[.*+?^${}()|[\]\\]/, "\\$&");
  const backslashes = "\\\\{1,4}"; // JSON within JSON doubles them
  const cases = new Set([character, character.toLowerCase(), character.toUpperCase()]);
  const escapes = [...cases].map((each) =>
    each.replace(/[\s\S]/g, (unit) => `${backslashes}u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
  if (character === '"' || character === "/") escapes.push(backslashes + character);
  return `(?:${[plain, ...escapes].join("|")})`;
}

/** @param {Element} element */
function textNodesIn(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  return nodes;
}
