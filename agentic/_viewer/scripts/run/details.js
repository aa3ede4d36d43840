// The pane that shows the selected call in full.

import { ConversationView } from "#run/conversation-view.js";
import { namedRow } from "#run/matches.js";
import { picturesSection } from "#run/pictures.js";
import { formatCost, isModelCall } from "#run/trace.js";
import { kindIcon } from "#run/tree.js";
import { copyButton, ITEMS_PER_PAGE, section, table, Widgets } from "#run/widgets.js";
import { pathToHash } from "#shared/addresses.js";
import { button, byId, figure, fill, find, make, PLACE, statusBadge, tag } from "#shared/dom.js";
import { textOf } from "#shared/json.js";
import { formatCount, formatDuration, formatPositive, plural } from "#shared/numbers.js";
import { totalTokens, usageNote } from "#shared/usage.js";

/** @import { LogLine, Marks } from "#data.js" */
/** @import { Conversations } from "#run/messages.js" */
/** @import { ModelRow, Row, Trace } from "#run/trace.js" */
/** @import { Search } from "#shared/search.js" */

/** A log level has the colour of a status. */
const LOG_CLASSES = new Map([
  ["WARNING", "log cancelled"],
  ["ERROR", "log error"],
  ["CRITICAL", "log error"],
]);
/** A hit closer than this to the pane's bottom is scrolled to. */
const SCROLL_MARGIN_PX = 20;

export class Details {
  #trace;
  #conversations;
  #search;
  #widgets;
  #onSelect;

  /**
   * @param {Trace} trace
   * @param {Conversations} conversations
   * @param {Search} search
   * @param {(row: Row) => void} onSelect Called when the reader follows a link to another row.
   */
  constructor(trace, conversations, search, onSelect) {
    this.#trace = trace;
    this.#conversations = conversations;
    this.#search = search;
    this.#widgets = new Widgets(search);
    this.#onSelect = onSelect;
  }

  /**
   * Draws a row, and scrolls to the search's first hit in it.
   * @param {Row} row
   */
  draw(row) {
    const sections = isModelCall(row) ? this.#modelCallSections(row) : this.#callSections(row);
    const content = make("div", "content", this.#errorSection(row), sections);
    const pane = fill(byId("pane"), head(row), content);
    pane.scrollTop = 0;
    this.#search.highlight(pane);
    // A hit in the head doesn't count, because the path there has the names of the callers too.
    const hit = content.querySelector("mark");
    if (hit && namedRow(this.#search, this.#trace) !== row) scrollToHit(hit, pane);
  }

  /**
   * Draws only the figures, which change for as long as the call runs.
   * @param {Row} row
   */
  drawFigures(row) {
    fill(find("#pane .figures", HTMLElement), figures(row));
  }

  /**
   * Returns a text that changes when a live run has more to show for a row, other than its figures.
   * @param {Row} row
   */
  fingerprint(row) {
    const related = isModelCall(row) ? this.#conversations.toolRows(row) : [row.children.findLast(isModelCall)];
    const states = [row, ...related].map((each) => [each?.path, each?.status, each?.usage]);
    return JSON.stringify([row.marks, states]);
  }

  /** @param {Row} row */
  #errorSection(row) {
    if (!row.error) return undefined;
    const summary = this.#widgets.text(row.error, "summary");
    const stack = row.stack && this.#widgets.text(row.stack.trimEnd());
    const copy = copyButton("Copy", () => row.stack ?? row.error);
    return section(row.status === "cancelled" ? "Cancelled" : "Error", make("div", "failure", summary, stack), copy);
  }

  /** @param {Row} row */
  #callSections(row) {
    const widgets = this.#widgets;
    const doc = row.function?.doc;
    const args = this.#trace.values.json(row.args);
    const output = this.#trace.values.json(row.output);
    const copyArgs = copyButton("Copy", () => args);
    const copyOutput = copyButton("Copy", () => textOf(output) || output);
    return [
      doc && widgets.text(doc, "prose doc"),
      args === undefined && withheldNote(),
      section("Arguments", widgets.members(args), copyArgs),
      section("Output", output && widgets.value(output), copyOutput),
      picturesSection(this.#trace, [args, output]),
      row.marks && this.#marksSections(row.marks),
      this.#conversationSection(row),
      section("Session", widgets.members(row.session)),
      aboutSection(row, [
        ["Code", row.function?.location],
        ["Tool call id", row.toolCallId],
      ]),
    ];
  }

  /** @param {ModelRow} row */
  #modelCallSections(row) {
    const about = aboutSection(row, row.model.facts);
    if (hasContent(row)) {
      const content = Object.values(row.model.content).map((value) => this.#trace.values.json(value));
      return [this.#conversationView(row).turn(), picturesSection(this.#trace, content), about];
    }
    const isWithheld = row.parent.args === undefined;
    return [isWithheld && withheldNote(), about];
  }

  /**
   * Draws a call's last model call, whose request has all that the model was told.
   * @param {Row} row
   */
  #conversationSection(row) {
    const calls = row.children.filter(isModelCall);
    const last = calls.at(-1);
    if (!last || !hasContent(last)) return undefined;
    const label =
      calls.length > 1 ? `As of the last of ${formatCount(calls.length)} model calls` : "Go to the model call";
    const goToLast = button("quiet", label, () => this.#onSelect(last));
    return section("Conversation", this.#conversationView(last).transcript(), goToLast);
  }

  /** @param {ModelRow} row */
  #conversationView(row) {
    return new ConversationView(row, this.#conversations, this.#trace.values, this.#widgets, this.#onSelect);
  }

  /** @param {Marks} marks */
  #marksSections(marks) {
    const scores = marks.scores.map((score) => {
      const comment = score.comment && this.#widgets.text(score.comment, "prose");
      return { name: score.name, value: [make("b", "", String(score.value)), comment] };
    });
    const dropped = marks.dropped_logs;
    const droppedNote = dropped > 0 && make("p", "note", `${plural(dropped, "earlier line")} did not fit.`);
    return [
      section("Scores", table(scores)),
      section("Annotations", this.#widgets.members(marks.annotations)),
      section("Logs", marks.logs.length > 0 && [this.#logs(marks.logs), droppedNote]),
    ];
  }

  /** @param {LogLine[]} lines */
  #logs(lines) {
    const first = lines.slice(0, ITEMS_PER_PAGE).map((line) => this.#logLine(line));
    const rest = this.#widgets.foldedList(
      lines.slice(ITEMS_PER_PAGE),
      (count) => plural(count, "more line"),
      (line) => this.#logLine(line),
      (line) => [line.level, line.logger, line.message].some(this.#search.isIn),
    );
    return make("div", "logs", first, rest);
  }

  /** @param {LogLine} line */
  #logLine(line) {
    return make(
      "div",
      LOG_CLASSES.get(line.level) ?? "log",
      make("span", "caption", formatDuration(line.time)),
      make("b", "", line.level),
      make("span", "", line.logger),
      this.#widgets.text(line.message, "line"),
    );
  }
}

/**
 * Draws the top of the pane: the call's name, path and figures.
 * @param {Row} row
 */
function head(row) {
  const address = () => location.href.split("#")[0] + pathToHash(row.path);
  const copyButtons = [
    copyButton("Copy path", () => row.path),
    PLACE !== "notebook" && copyButton("Copy link", address),
  ];
  const name = [kindIcon(row), make("b", "", row.name), statusBadge(row.status), row.isReused && tag("reused")];
  return make(
    "div",
    "head",
    make("div", "heading", make("div", "name", name), make("span", "copy-buttons", copyButtons)),
    make("h2", "", row.path),
    make("dl", "figures", figures(row)),
  );
}

/** @param {Row} row */
function figures(row) {
  const { usage } = row;
  const firstChunkMs = row.model?.first_chunk_ms;
  const mark = usage?.missing_tokens?.length ? "≥" : "";
  const tokens =
    usage && `${mark}${formatCount(usage.input_tokens)} in, ${mark}${formatCount(usage.output_tokens)} out`;
  return [
    figure(row.isOpen ? "Ran for" : "Took", formatDuration(row.ms)),
    figure("Own time", row.children.length > 0 && formatDuration(row.ownMs)),
    figure("First chunk", typeof firstChunkMs === "number" && formatDuration(firstChunkMs)),
    figure("Started at", formatDuration(row.start)),
    figure("Tokens", totalTokens(usage) > 0 && tokens),
    figure("Cache read", formatPositive(usage?.cache_read_tokens)),
    figure("Cache write", formatPositive(usage?.cache_write_tokens)),
    figure("Reasoning", formatPositive(usage?.reasoning_tokens)),
    figure("Cost", formatCost([row]).replace("?", "unknown")),
    figure("Note", usageNote([usage])),
  ];
}

/**
 * Lists some facts, then the row's process and span. Empty facts are left out.
 * @param {Row} row
 * @param {[label: string, text: string | undefined][]} facts
 */
function aboutSection(row, facts) {
  const all = [...facts, ["Process", row.process.label], ["Span id", row.spanId]];
  const known = all.filter(([, text]) => text);
  const lines = known.map(([label, text]) => [make("dt", "", label), make("dd", "", text)]);
  return section("About", lines.length > 0 && make("dl", "facts", lines));
}

/** @param {ModelRow} row */
function hasContent(row) {
  return Object.keys(row.model.content).length > 0;
}

function withheldNote() {
  return make("p", "note", "This call was traced, but its values were not saved.");
}

/**
 * Scrolls a hit that is out of view to a third of the way down the pane.
 * @param {Element} hit
 * @param {Element} pane Scrolled to its top.
 */
function scrollToHit(hit, pane) {
  const paneBox = pane.getBoundingClientRect();
  const hitBox = hit.getBoundingClientRect();
  const isInView = hitBox.bottom <= paneBox.bottom - SCROLL_MARGIN_PX;
  if (!isInView) pane.scrollTop = hitBox.top - paneBox.top - paneBox.height / 3;
}
