// The building blocks of the details pane. Whatever is folded or cut short opens if the search has a hit in it.

import { diff, splitLines } from "#run/diff.js";
import { button, escapeControls, fill, icon, make } from "#shared/dom.js";
import { isObject, isString, membersOf, plainText, prettyPrint, textOf } from "#shared/json.js";
import { formatCount, plural } from "#shared/numbers.js";

/** @import { Hunk } from "#run/diff.js" */
/** @import { Content } from "#shared/dom.js" */
/** @import { StyledText } from "#shared/json.js" */
/** @import { Search } from "#shared/search.js" */

export const ITEMS_PER_PAGE = 100;
const MAX_SHOWN_CHARACTERS = 4000;
const MAX_COLOURED_CHARACTERS = 200_000;
/** More unchanged or removed lines than this in a row are folded. */
const MAX_UNFOLDED_LINES = 3;
const COPY_FEEDBACK_MS = 1500;

/**
 * Makes a section with a heading, or nothing if the body is falsy.
 * @param {string} title
 * @param {Content} body
 * @param {Content[]} buttons
 */
export function section(title, body, ...buttons) {
  if (!body) return undefined;
  const heading = make("div", "heading", make("h3", "", title), buttons);
  return make("section", "", heading, body);
}

/**
 * Makes a table of names and values, or nothing if there are no entries.
 * @param {{ name: string, value: Content }[]} entries
 */
export function table(entries) {
  if (entries.length === 0) return undefined;
  const rows = entries.map(({ name, value }) => make("tr", "", make("th", "", name), make("td", "", value)));
  return make("table", "members", make("tbody", "", rows));
}

/**
 * @param {string} label
 * @param {() => string | undefined} getText
 */
export function copyButton(label, getText) {
  const element = button("quiet", label, async () => {
    try {
      await navigator.clipboard.writeText(getText() ?? "");
      fill(element, "Copied");
    } catch {
      fill(element, "The browser refused");
    }
    setTimeout(() => fill(element, label), COPY_FEEDBACK_MS);
  });
  return element;
}

/** Makes the elements that may hide a part of their content, and so depend on the search. */
export class Widgets {
  /** @param {Search} search */
  constructor(search) {
    this.search = search;
  }

  /** @param {string} text */
  text(text, className = "code") {
    return this.#truncated([{ text }], className);
  }

  /**
   * Shows a string as its text, and any other value as coloured JSON.
   * @param {string} json
   */
  value(json) {
    const isText = isString(json) && json !== '""';
    return isText ? this.text(textOf(json)) : this.#colouredJson(json);
  }

  /**
   * Shows an object's members as a table, or nothing if it has none.
   * @param {string | undefined} json
   */
  members(json) {
    if (json !== undefined && !isObject(json)) return this.value(json);
    const entries = [...membersOf(json)].map(([name, member]) => {
      // In a table a string keeps its quotes, unless it has several lines.
      const isMultiline = isString(member) && textOf(member).includes("\n");
      return { name, value: isMultiline ? this.value(member) : this.#colouredJson(member) };
    });
    return table(entries);
  }

  /**
   * Makes a `details` element. Its body is made when it is first opened.
   * @param {string} className
   * @param {Content} summary
   * @param {() => Content} makeBody
   */
  fold(className, summary, makeBody, isOpen = false) {
    const details = make("details", className, make("summary", "caption", icon("chevron"), summary));
    const addBody = () => details.appendChild(make("div", "body", makeBody()));
    details.open = isOpen;
    if (isOpen) addBody();
    details.ontoggle = () => {
      const hasBody = details.childElementCount > 1;
      if (!hasBody) this.search.highlight(addBody());
    };
    return details;
  }

  /**
   * Folds a list of items away, except the first that has a hit.
   * @template T
   * @param {T[]} items
   * @param {(count: number) => string} label
   * @param {(item: T) => Content} render
   * @param {(item: T) => boolean} hasHit
   * @returns {Content}
   */
  foldedList(items, label, render, hasHit) {
    /** @param {T[]} hidden */
    const fold = (hidden) =>
      hidden.length > 0 && this.fold("folded", label(hidden.length), () => this.#paged(hidden, render));
    const hit = items.findIndex(hasHit);
    if (hit < 0) return fold(items);
    return [fold(items.slice(0, hit)), render(items[hit]), fold(items.slice(hit + 1))];
  }

  /**
   * Shows the lines that were added to a text and removed from it, and folds the rest.
   * @param {string} before
   * @param {string} after
   */
  changes(before, after) {
    const hunks = diff(splitLines(before), splitLines(after), (line) => line);
    const shown = hunks.map((hunk) => this.#hunk(hunk));
    return make("div", "changes", shown);
  }

  /** @param {Hunk<string>} hunk */
  #hunk({ change, items: lines }) {
    /** @param {string} text */
    const render = (text) => this.text(text || " ", "line"); // the space gives an empty line its height
    const isShort = lines.length <= MAX_UNFOLDED_LINES;
    if (change === "added") return make("ins", "", render(lines.join("\n")));
    if (change === "removed") {
      const makeRemoved = () => make("del", "", render(lines.join("\n")));
      return isShort ? makeRemoved() : this.fold("folded", plural(lines.length, "removed line"), makeRemoved);
    }
    if (isShort) return lines.map(render);
    return this.foldedList(lines, (count) => plural(count, "unchanged line"), render, this.search.isIn);
  }

  /**
   * Shows the first page of some items, and a button for the next page.
   * @template T
   * @param {T[]} items
   * @param {(item: T) => Content} render
   * @returns {Content}
   */
  #paged(items, render) {
    const shown = items.slice(0, ITEMS_PER_PAGE).map(render);
    const rest = items.slice(ITEMS_PER_PAGE);
    if (rest.length === 0) return shown;
    const more = make("div", "more");
    const showMore = () => this.#expand(more, this.#paged(rest, render));
    fill(more, button("", `Show more of the other ${formatCount(rest.length)}`, showMore));
    return [shown, more];
  }

  /** @param {string} json */
  #colouredJson(json) {
    return this.#truncated(prettyPrint(json), "code");
  }

  /**
   * Shows a text. Of a long one it shows the start, or what is around a hit, and a button for all of it.
   * @param {StyledText[]} pieces
   * @param {string} className
   */
  #truncated(pieces, className) {
    const text = plainText(pieces);
    const canColour = text.length <= MAX_COLOURED_CHARACTERS;
    const makeWhole = () => (canColour ? coloured(pieces) : text);
    const element = make("pre", className);
    if (text.length <= MAX_SHOWN_CHARACTERS) return fill(element, makeWhole());

    const hit = this.search.indexIn(text);
    if (hit >= 0 && canColour) return fill(element, makeWhole());
    const label = `Show all ${formatCount(text.length)} characters`;
    const showAll = button("", label, () => this.#expand(element, makeWhole()));
    if (hit < 0) return fill(element, coloured(firstCharacters(pieces, MAX_SHOWN_CHARACTERS)), "…", showAll);

    const start = Math.max(hit - MAX_SHOWN_CHARACTERS / 2, 0);
    const excerpt = escapeControls(text).slice(start, start + MAX_SHOWN_CHARACTERS);
    return fill(element, start > 0 && "…", excerpt, "…", showAll);
  }

  /**
   * Replaces an element's content. The element takes the focus, because the button that was pressed is gone.
   * @param {HTMLElement} element
   * @param {Content} content
   */
  #expand(element, content) {
    fill(element, content);
    this.search.highlight(element);
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }
}

/** @param {StyledText[]} pieces */
function coloured(pieces) {
  return pieces.map(({ text, className }) => (className ? make("span", className, text) : text));
}

/**
 * @param {StyledText[]} pieces
 * @param {number} count
 */
function firstCharacters(pieces, count) {
  const first = [];
  let remaining = count;
  for (const piece of pieces) {
    first.push({ ...piece, text: piece.text.slice(0, remaining) });
    remaining -= piece.text.length;
    if (remaining <= 0) break;
  }
  return first;
}
