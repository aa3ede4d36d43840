// The building blocks of the details pane. Whatever is folded or cut short opens if the search has a hit in it.

import { diff, markWords, splitLines } from "#run/diff.js";
import { JsonView } from "#run/json-view.js";
import { renderMarkdown, requestMarkdown } from "#run/markdown.js";
import { isMedium, mediaIn, mediumFigure } from "#run/pictures.js";
import { button, escapeControls, fill, icon, make } from "#shared/dom.js";
import { holdsJson, isObject, isString, membersOf, textOf } from "#shared/json.js";
import { formatCount, plural } from "#shared/numbers.js";

/** @import { Hunk } from "#run/diff.js" */
/** @import { Content } from "#shared/dom.js" */
/** @import { Search } from "#shared/search.js" */

export const ITEMS_PER_PAGE = 100;
const MAX_SHOWN_CHARACTERS = 4000;
/** A longer text with a hit is shown only around the hit. */
const MAX_WHOLE_WITH_HIT = 200_000;
/** The lines that a value takes at first. The members of a table share them. */
const VALUE_LINES = 18;
const MIN_MEMBER_LINES = 4;
const PROSE_LINES = 60;
const MAX_UNFOLDED_MEMBERS = 10;
const MAX_UNFOLDED_MEDIA = 4;
/** More unchanged or removed lines than this in a row are folded. */
const MAX_UNFOLDED_LINES = 3;
const COPY_FEEDBACK_MS = 1500;

let isRawText = false;

/** Switches between Markdown and JSON as they were written, and rendered. It holds for what is drawn from now on. */
export function toggleRawText() {
  isRawText = !isRawText;
}

/** @param {() => void} onPress */
export function rawTextSwitch(onPress) {
  const element = button("quiet", "Raw text", onPress);
  element.title = "Show Markdown and JSON as they were written (r)";
  element.ariaPressed = String(isRawText);
  return element;
}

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
  /**
   * @param {Search} search
   * @param {string} runId The id by which the server knows the run.
   */
  constructor(search, runId) {
    this.search = search;
    this.runId = runId;
  }

  /**
   * Shows a text as it is. Of a long one it shows the start, or what is around a hit, and a button for all of it.
   * @param {string} text
   */
  text(text, className = "code", maxLines = Infinity) {
    const element = make("pre", className);
    const start = startOf(text, maxLines);
    const hit = this.search.indexIn(text);
    if (start === text || (hit >= 0 && text.length <= MAX_WHOLE_WITH_HIT)) return fill(element, text);
    const showAll = button("", showAllLabel(text), () => this.#expand(element, text));
    if (hit < 0) return fill(element, start, "…", showAll);

    const from = Math.max(hit - MAX_SHOWN_CHARACTERS / 2, 0);
    const excerpt = escapeControls(text).slice(from, from + MAX_SHOWN_CHARACTERS);
    return fill(element, from > 0 && "…", excerpt, "…", showAll);
  }

  /**
   * Shows what a model or a person wrote: as JSON or Markdown if it is that, and otherwise as it is.
   * @param {string} text
   * @param {string} className That of a text with no markup.
   */
  prose(text, className = "prose") {
    if (isRawText) return this.text(text, "code", PROSE_LINES);
    if (holdsJson(text)) return this.#jsonInText(text, PROSE_LINES);
    const rendered = this.#markdown(text);
    if (rendered) return rendered;
    const raw = this.text(text, className, PROSE_LINES);
    requestMarkdown(text, () => {
      const late = this.#markdown(text);
      if (!late) return;
      this.search.highlight(late);
      raw.replaceWith(late);
    });
    return raw;
  }

  /**
   * Shows a string as its text, any other value as JSON that folds, and then the media that it refers to.
   * @param {string} json
   * @returns {Content}
   */
  value(json, maxLines = VALUE_LINES) {
    if (isMedium(json) && !isRawText && !this.search.isInJson(json)) return this.media(json);
    if (!isString(json) || json === '""') return [new JsonView(this.search).draw(json, maxLines), this.media(json)];
    // Most APIs take a tool's result as a string with JSON in it.
    const text = textOf(json);
    const shown = holdsJson(text) && !isRawText ? this.#jsonInText(text, maxLines) : this.text(text, "code", maxLines);
    return [shown, this.media(json)];
  }

  /**
   * Shows the latest media that a value refers to, and folds the earlier ones.
   * @param {string} json
   */
  media(json) {
    const media = mediaIn(json);
    const earlier = this.foldedList(
      media.slice(0, -MAX_UNFOLDED_MEDIA),
      (count) => plural(count, "earlier attachment"),
      (medium) => mediumFigure(medium, this.runId),
      () => false,
    );
    return [earlier, media.slice(-MAX_UNFOLDED_MEDIA).map((medium) => mediumFigure(medium, this.runId))];
  }

  /**
   * Shows an object's members as a table, or nothing if it has none.
   * @param {string | undefined} json
   * @returns {Content}
   */
  members(json) {
    if (json !== undefined && !isObject(json)) return this.value(json);
    const members = [...membersOf(json)];
    if (members.length === 0) return undefined;
    const longCount = members.filter(([, member]) => member.length > 80).length;
    const maxLines = Math.max(Math.floor(VALUE_LINES / Math.max(longCount, 1)), MIN_MEMBER_LINES);
    /** @param {[string, string][]} some */
    const tableOf = (some) => table(some.map(([name, member]) => ({ name, value: this.#member(member, maxLines) })));
    const rest = members.slice(MAX_UNFOLDED_MEMBERS);
    if (rest.length < 3 || rest.flat().some(this.search.isInJson)) return tableOf(members);
    const more = this.fold("folded", `${formatCount(rest.length)} more`, () => tableOf(rest));
    return [tableOf(members.slice(0, MAX_UNFOLDED_MEMBERS)), more];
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
    const shown = hunks.map((hunk, index) => {
      if (isRewording(hunk, hunks[index + 1])) return this.#rewording(hunk, hunks[index + 1]);
      return !isRewording(hunks[index - 1], hunk) && this.#hunk(hunk);
    });
    return make("div", "changes", shown);
  }

  /**
   * Shows some lines above those that replaced them, with the changed words marked.
   * @param {Hunk<string>} before
   * @param {Hunk<string>} after
   */
  #rewording(before, after) {
    const { removed, added } = markWords(before.items.join("\n") || " ", after.items.join("\n") || " ");
    return [make("del", "", make("pre", "line", removed)), make("ins", "", make("pre", "line", added))];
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

  /**
   * In a table a string keeps its quotes, unless it has several lines or stands for something else.
   * @param {string} json
   * @param {number} maxLines
   */
  #member(json, maxLines) {
    const text = textOf(json);
    const isPlainString = isString(json) && !text.includes("\n") && !isMedium(json) && !holdsJson(text);
    const isShort = text.length <= MAX_SHOWN_CHARACTERS;
    return isPlainString && isShort ? new JsonView(this.search).draw(json, maxLines) : this.value(json, maxLines);
  }

  /**
   * Shows a text that is JSON. It stays as it was written if only that form has the search's hit.
   * @param {string} text
   * @param {number} maxLines
   */
  #jsonInText(text, maxLines) {
    const json = text.trim();
    if (this.search.isIn(text) && !this.search.isInJson(json)) return this.text(text);
    return new JsonView(this.search).draw(json, maxLines);
  }

  /**
   * Returns a text rendered, or undefined if it has no markup or rendering would hide the search's hit.
   * @param {string} text
   */
  #markdown(text) {
    const rendered = renderMarkdown(text);
    if (!rendered) return undefined;
    if (this.search.isIn(text)) return this.search.isIn(rendered.textContent) ? rendered : undefined;
    if (startOf(text, PROSE_LINES) === text) return rendered;
    const element = make("div", "clipped");
    const showAll = () => {
      element.className = "";
      this.#expand(element, rendered);
    };
    return fill(element, rendered, button("", showAllLabel(text), showAll));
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

/**
 * Returns as much of a text as is shown at first. A text that is only a few lines too long is shown whole.
 * @param {string} text
 * @param {number} maxLines
 */
function startOf(text, maxLines) {
  const lines = text.slice(0, MAX_SHOWN_CHARACTERS).split("\n");
  return (lines.length > maxLines + MAX_UNFOLDED_LINES ? lines.slice(0, maxLines) : lines).join("\n");
}

/** @param {string} text */
function showAllLabel(text) {
  return `Show all ${formatCount(text.length)} characters`;
}

/**
 * Tells whether the second of two hunks has the lines that replace the first's, and both are short enough to show.
 * @param {Hunk<string> | undefined} first
 * @param {Hunk<string> | undefined} second
 */
function isRewording(first, second) {
  if (first?.change !== "removed" || second?.change !== "added") return false;
  const isFolded = first.items.length > Math.max(MAX_UNFOLDED_LINES, 2 * second.items.length);
  return !isFolded && [...first.items, ...second.items].join("").length <= 2 * MAX_SHOWN_CHARACTERS;
}
