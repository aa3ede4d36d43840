// Markdown as elements. markdown.py parses it, and only the elements that are listed here are ever made.

import { link, make, PLACE, withTooltip } from "#shared/dom.js";
import { post, showingErrors } from "#shared/server.js";

/** @import { Block } from "#data.js" */
/** @import { Content } from "#shared/dom.js" */

/** @type {(keyof HTMLElementTagNameMap)[]} */
const PLAIN_TAGS = ["p", "ul", "li", "blockquote", "strong", "em", "s", "code", "br", "hr", "thead", "tbody", "tr"];
const ALIGNMENTS = ["left", "center", "right"];
const WEB_ADDRESS = /^(?:https?:\/\/|mailto:)/i;
/** `MAX_TEXT` in markdown.py. */
const MAX_TEXT = 100_000;
const MAX_REQUEST_CHARACTERS = 300_000;

/** The blocks of each text that has been parsed. A text with no markup has null. @type {Map<string, Block[] | null>} */
const parsed = new Map();
/** The texts that the server is yet to be asked for, each with the function that wants it. */
const waiting = /** @type {{ text: string, onParsed: () => void }[]} */ ([]);

/** @param {[text: string, blocks: Block[]][]} texts The texts that came parsed in the page. */
export function rememberMarkdown(texts) {
  for (const [text, blocks] of texts) parsed.set(text, blocks);
}

/**
 * Returns a text rendered, or undefined if it has no markup or hasn't been parsed.
 * @param {string} text
 */
export function renderMarkdown(text) {
  const blocks = parsed.get(text);
  return blocks ? make("div", "markdown", blocks.map(render)) : undefined;
}

/**
 * Has the server parse a text, unless that has been done or there is no server.
 * @param {string} text
 * @param {() => void} onParsed
 */
export function requestMarkdown(text, onParsed) {
  if (PLACE !== "server" || parsed.has(text) || text.length > MAX_TEXT) return;
  waiting.push({ text, onParsed });
  if (waiting.length === 1) queueMicrotask(() => showingErrors(parseWaiting));
}

async function parseWaiting() {
  const all = waiting.splice(0);
  let characters = 0;
  const batches = Map.groupBy(all, ({ text }) => {
    characters += text.length;
    return Math.floor(characters / MAX_REQUEST_CHARACTERS);
  });
  for (const batch of batches.values()) {
    const texts = batch.map(({ text }) => text.toWellFormed());
    const results = await post("markdown", texts);
    for (const [index, { text, onParsed }] of batch.entries()) {
      parsed.set(text, results[index]);
      onParsed();
    }
  }
}

/**
 * Makes a link that opens in a new tab and shows its address when pointed at. Anything but a web address stays text.
 * @param {string} address
 * @param {Content} label
 */
export function webLink(address, label) {
  // A notebook's sandbox opens no tabs.
  if (!WEB_ADDRESS.test(address) || PLACE === "notebook") return withTooltip(make("span", "address", label), address);
  const element = link("", address, label);
  element.target = "_blank";
  element.rel = "noopener noreferrer";
  return withTooltip(element, address);
}

/**
 * @param {Block} block
 * @returns {Content}
 */
function render(block) {
  if (typeof block === "string") return block;
  const [tag, attribute, blocks] = block;
  const children = blocks.map(render);
  switch (tag) {
    case "a":
      return webLink(attribute, children);
    case "pre":
      return make("pre", "code", attribute && make("span", "caption language", attribute), children);
    case "table":
      return make("div", "table", make("table", "", children));
    case "th":
    case "td":
      return make(tag, ALIGNMENTS.includes(attribute) ? attribute : "", children);
    case "ol": {
      const list = make("ol", "", children);
      list.start = Number(attribute || 1);
      return list;
    }
    default:
      // A heading is no `h1` or `h2`, which would put recorded text into the page's own outline.
      if (/^h[1-6]$/.test(tag)) return make(tag < "h3" ? "h4" : "h5", "", children);
      return make(PLAIN_TAGS.find((plain) => plain === tag) ?? "span", "", children);
  }
}
