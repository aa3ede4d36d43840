// The list of calls, as a tree or as a ranking. Only the rows in view have elements, so a run's size doesn't matter.

import { isMedium, mediaIn } from "#run/pictures.js";
import { formatCost, isModelCall } from "#run/trace.js";
import { byId, fill, icon, make, tag, targetOf, withTooltip } from "#shared/dom.js";
import { holdsJson, isListOrObject, isString, itemsOf, membersOf, textOf, toOneLine } from "#shared/json.js";
import { clamp, formatDuration, formatShortCount } from "#shared/numbers.js";
import { Search } from "#shared/search.js";
import { costRank, formatTokens, totalTokens, usageNote } from "#shared/usage.js";

/** @import { Conversations } from "#run/messages.js" */
/** @import { ModelRow, Row, Trace } from "#run/trace.js" */

/** @typedef {"time" | "tokens" | "cost"} Ranking */
/** @typedef {"tree" | Ranking} Order */

/** The height of `.row` in tree.css. */
const ROW_HEIGHT_PX = 30;
/** How many rows are drawn above and below those in view. */
const OVERSCAN_ROWS = 5;
const MAX_LABEL_LENGTH = 200;
const MAX_QUESTION_LENGTH = 40;

/** What each ranking measures. @type {Record<Ranking, (row: Row) => number>} */
const MEASURES = {
  time: (row) => row.ownMs,
  tokens: (row) => totalTokens(row.ownUsage),
  cost: (row) => row.ownUsage?.known_cost ?? 0,
};

export class Tree {
  element = byId("tree");
  /** @type {Order} */
  order = "tree";
  /** Paths, because rows don't outlast a live run's updates. @type {Set<string>} */
  foldedPaths = new Set();
  search = new Search();
  /** The rows that match the search. @type {Set<Row>} */
  matches = new Set();
  /** The rows that aren't folded away, in the chosen order. @type {Row[]} */
  listed = [];
  #trace;
  #conversations;
  /** @type {WeakMap<Row, string>} */
  #previews = new WeakMap();
  /** The greatest measure in the ranking. */
  #longestBar = 0;

  /**
   * @param {Trace} trace
   * @param {Conversations} conversations
   * @param {(row: Row) => void} onSelect Called when the reader presses on a row.
   */
  constructor(trace, conversations, onSelect) {
    this.#trace = trace;
    this.#conversations = conversations;
    this.selected = trace.rows[0];
    this.element.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.element);
    // A click would be lost if a live run's rows were redrawn while the button is down.
    this.element.onmousedown = (event) => {
      const target = targetOf(event);
      const index = target.closest(".row")?.getAttribute("data-index");
      if (event.button !== 0 || !index) return;
      const row = this.#trace.rows[Number(index)];
      if (target.closest(".fold-toggle")) this.toggle(row);
      event.preventDefault(); // the row is about to be replaced, and the browser would then focus nothing
      this.element.focus();
      onSelect(row);
    };
  }

  /**
   * @param {Trace} trace
   * @param {Conversations} conversations
   */
  setTrace(trace, conversations) {
    this.#trace = trace;
    this.#conversations = conversations;
    const hasUsage = trace.roots.some((root) => totalTokens(root.usage) || root.knownCost);
    byId("calls").classList.toggle("no-usage", !hasUsage);
    byId("calls").style.setProperty("--max-depth", String(Math.max(trace.maxDepth, 1)));
    this.layOut();
  }

  /** Works out which rows are listed. Call it after changing the order or the folds. */
  layOut() {
    if (this.order === "tree") {
      this.listed = this.#unfoldedRows();
      fill(byId("scale"), make("span", "", "0"), make("span", "", formatDuration(this.#trace.ms)));
    } else {
      const measure = MEASURES[this.order];
      const rank = this.order === "cost" ? (/** @type {Row} */ row) => costRank(row.ownUsage) : measure;
      this.listed = this.#trace.rows.toSorted((a, b) => rank(b) - rank(a));
      this.#longestBar = this.listed.reduce((longest, row) => Math.max(longest, measure(row)), 0);
      fill(byId("scale"), "Compared");
    }
    byId("rows").style.height = `${this.listed.length * ROW_HEIGHT_PX}px`;
    byId("calls").dataset.order = this.order;
  }

  /** @param {Row} row */
  canFold(row) {
    return this.order === "tree" && row.children.length > 0;
  }

  /** @param {Row} row */
  isFolded(row) {
    return this.canFold(row) && this.foldedPaths.has(row.path);
  }

  /**
   * Folds or unfolds a row.
   * @param {Row} row
   */
  toggle(row) {
    if (!this.canFold(row)) return;
    if (this.isFolded(row)) this.foldedPaths.delete(row.path);
    else this.foldedPaths.add(row.path);
    this.layOut();
  }

  /**
   * Selects a row, and unfolds and scrolls until it is in view.
   * @param {Row} row
   */
  reveal(row) {
    this.selected = row;
    if (this.order === "tree") this.#unfoldAncestors(row);
    this.#scrollTo(row);
    this.draw();
  }

  get rowsInView() {
    return Math.floor(this.element.clientHeight / ROW_HEIGHT_PX);
  }

  draw() {
    const firstInView = Math.floor(this.element.scrollTop / ROW_HEIGHT_PX);
    const start = Math.max(firstInView - OVERSCAN_ROWS, 0);
    const count = this.rowsInView + 1 + 2 * OVERSCAN_ROWS;
    const elements = this.listed.slice(start, start + count).map((row, offset) => this.#row(row, start + offset));
    fill(byId("rows"), elements);
    this.element.setAttribute("aria-activedescendant", `row-${this.selected.index}`);
  }

  #unfoldedRows() {
    const { rows } = this.#trace;
    const unfolded = [];
    let index = 0;
    while (index < rows.length) {
      const row = rows[index];
      unfolded.push(row);
      index = this.isFolded(row) ? row.subtreeEnd : index + 1;
    }
    return unfolded;
  }

  /** @param {Row} row */
  #unfoldAncestors(row) {
    const foldedBefore = this.foldedPaths.size;
    for (let ancestor = row.parent; ancestor; ancestor = ancestor.parent) this.foldedPaths.delete(ancestor.path);
    if (this.foldedPaths.size < foldedBefore) this.layOut();
  }

  /**
   * Scrolls just far enough to show a row that is near, and puts one that is far in the middle.
   * @param {Row} row
   */
  #scrollTo(row) {
    const { scrollTop, clientHeight } = this.element;
    // The scroll positions at which the row is the first and the last in view.
    const asFirst = this.listed.indexOf(row) * ROW_HEIGHT_PX;
    const asLast = asFirst + ROW_HEIGHT_PX - clientHeight;
    const margin = 2 * ROW_HEIGHT_PX;
    const isFar = asFirst < scrollTop - margin || asLast > scrollTop + margin;
    this.element.scrollTop = isFar ? asFirst - clientHeight / 2 : clamp(scrollTop, asLast, asFirst);
  }

  /**
   * @param {Row} row
   * @param {number} position Its index in `listed`.
   */
  #row(row, position) {
    const depth = this.order === "tree" ? row.depth : 0;
    const track = make("span", "track", this.#bar(row));
    const element = make("div", `row ${row.outcome} ${row.kind}`, this.#label(row), this.#cells(row), track);
    element.classList.toggle("match", this.matches.has(row));
    element.style.top = `${position * ROW_HEIGHT_PX}px`;
    element.style.setProperty("--depth", String(depth));
    element.dataset.index = String(row.index);
    element.id = `row-${row.index}`;
    element.role = "treeitem";
    element.ariaLevel = String(depth + 1);
    element.ariaSelected = String(row === this.selected);
    if (this.canFold(row)) element.ariaExpanded = String(!this.isFolded(row));
    return element;
  }

  /**
   * In the tree, tokens and cost include the row's descendants. In a ranking they are its own.
   * @param {Row} row
   */
  #cells(row) {
    const spent = this.order === "tree" ? row : { usage: row.ownUsage, knownCost: row.ownUsage?.known_cost ?? 0 };
    return [
      make("span", "cell took", formatDuration(row.ms)),
      make("span", "cell time", formatDuration(row.ownMs)),
      make("span", "cell tokens", formatTokens([spent.usage], formatShortCount)),
      withTooltip(make("span", "cell cost", formatCost([spent])), usageNote([spent.usage])),
    ];
  }

  /** @param {Row} row */
  #label(row) {
    const showsProcess = this.#trace.processCount > 1 && row.startsProcess;
    const path = isModelCall(row) ? row.parent.path : row.path;
    const turn = isModelCall(row) && this.#conversations.turns.label(row);
    const label = make(
      "span",
      "label",
      make("span", "fold-toggle", this.canFold(row) && icon("chevron")),
      kindIcon(row),
      make("span", "name", row.name.slice(0, MAX_LABEL_LENGTH)),
      showsProcess && make("span", "tag", row.process.label),
      turn && make("span", "turn-number", turn),
      (row.isOpen || row.outcome !== row.status) && tag(row.outcome),
      this.#conversations.retryOf(row) && tag("retried"),
      row.isReused && tag("reused"),
      row.divergence && tag("diverged"),
      make("span", "preview", this.order === "tree" ? this.#preview(row) : path),
    );
    this.search.highlight(label);
    return label;
  }

  /**
   * Returns the start of a row's outcome. It is kept, because expanding a large value is slow.
   * @param {Row} row
   */
  #preview(row) {
    const preview = this.#previews.get(row) ?? this.#outcome(row).slice(0, MAX_LABEL_LENGTH);
    this.#previews.set(row, preview);
    return preview;
  }

  /**
   * Returns a row's error, reply or output as text.
   * @param {Row} row
   */
  #outcome(row) {
    if (row.error) return row.error;
    if (isModelCall(row)) return this.#exchange(row);
    const json = this.#trace.values.json(row.output) ?? "null";
    if (isMedium(json)) return mediaIn(json)[0].type;
    const shown = latestMessageIn(json) ?? json;
    return isListOrObject(shown) ? toOneLine(shown) : asPreview(textOf(shown));
  }

  /**
   * Returns the start of a model call's latest question, and its reply.
   * @param {ModelRow} row
   */
  #exchange(row) {
    const question = this.#conversations.question(row);
    const reply = asPreview(this.#conversations.replyPreview(row));
    if (!question) return reply;
    const start = question.length > MAX_QUESTION_LENGTH ? `${question.slice(0, MAX_QUESTION_LENGTH)}…` : question;
    return `${start} → ${reply}`;
  }

  /**
   * In the tree, a bar shows when the call ran. In a ranking it compares the call with the greatest.
   * @param {Row} row
   */
  #bar(row) {
    if (this.order === "tree") return bar(row.start, row.ms, this.#trace.ms);
    return bar(0, MEASURES[this.order](row), this.#longestBar);
  }
}

/**
 * Returns the JSON of what the last message in a graph's state says, or else of the tools that it calls.
 * @param {string} json
 */
function latestMessageIn(json) {
  const message = membersOf(itemsOf(membersOf(json).get("messages")).at(-1));
  const content = message.get("content");
  if (content !== undefined && isString(content) && content !== '""') return content;
  const names = itemsOf(message.get("tool_calls")).map((call) => textOf(membersOf(call).get("name")));
  if (names.length === 0 || names.includes("")) return undefined;
  return JSON.stringify(names.map((name) => `${name}()`).join(", "));
}

/**
 * Returns a text without what clutters one line: the escapes of JSON, or the commonest marks of Markdown.
 * @param {string} text
 */
function asPreview(text) {
  if (holdsJson(text)) return toOneLine(text);
  const start = text.slice(0, 2 * MAX_LABEL_LENGTH);
  return start.replace(/^#{1,6} /gm, "").replace(/\*\*(\S[^*\n]*)\*\*/g, "$1");
}

/**
 * Makes the icon of a row's kind or, if the call didn't succeed, of its status.
 * @param {Row} row
 */
export function kindIcon(row) {
  const { kind, status, outcome } = row;
  /** @type {string} */
  let name = status === "success" ? kind : status;
  if (outcome !== status) name = "warning";
  const element = withTooltip(make("span", `kind ${kind} ${outcome}`, icon(name)), `${kind}, ${outcome}`);
  element.role = "img";
  return element;
}

/**
 * @param {number} start
 * @param {number} length
 * @param {number} total The length that fills the track.
 */
function bar(start, length, total) {
  const element = make("span", "bar");
  element.style.left = `${(100 * start) / (total || 1)}%`;
  element.style.width = `${(100 * length) / (total || 1)}%`;
  return element;
}
