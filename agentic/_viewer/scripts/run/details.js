// The pane that shows the selected call in full.

import { ConversationView, shortPath } from "#run/conversation-view.js";
import { namedRow } from "#run/matches.js";
import { mediaIn } from "#run/pictures.js";
import { formatCost, isModelCall } from "#run/trace.js";
import { kindIcon } from "#run/tree.js";
import { copyButton, ITEMS_PER_PAGE, rawTextSwitch, section, table, Widgets } from "#run/widgets.js";
import { pathToHash } from "#shared/addresses.js";
import { button, figure, fill, find, make, PLACE, statusBadge, tag, withTooltip } from "#shared/dom.js";
import { isString, membersOf, textOf } from "#shared/json.js";
import { formatCount, formatDuration, formatPositive, plural } from "#shared/numbers.js";
import { totalTokens, usageNote } from "#shared/usage.js";

/** @import { LogLine, Marks } from "#data.js" */
/** @import { Conversations } from "#run/messages.js" */
/** @import { ModelRow, Row, Trace } from "#run/trace.js" */
/** @import { Search } from "#shared/search.js" */

/**
 * @typedef {object} DetailsActions What the page does for the pane's controls.
 * @property {(row: Row) => void} onSelect Called when the reader follows a link to another row.
 * @property {() => void} onToggleRawText
 * @property {() => void} [onBack] Goes back from a link, where the browser's own button can't.
 */

/** How many model calls on each side of a call it can be compared with. */
const PICKED_FROM = 100;
/** A log level has the colour of a status. */
const LOG_CLASSES = new Map([
  ["WARNING", "log cancelled"],
  ["ERROR", "log error"],
  ["CRITICAL", "log error"],
]);
/** A hit closer than this to the pane's bottom is scrolled to. */
const SCROLL_MARGIN_PX = 20;

export class Details {
  #pane;
  #trace;
  #conversations;
  #search;
  #widgets;
  #onSelect;
  #actions;

  /**
   * @param {HTMLElement} pane
   * @param {Trace} trace
   * @param {Conversations} conversations
   * @param {Search} search
   * @param {DetailsActions} actions
   */
  constructor(pane, trace, conversations, search, actions) {
    this.#pane = pane;
    this.#trace = trace;
    this.#conversations = conversations;
    this.#search = search;
    this.#widgets = new Widgets(search, trace.servedId);
    this.#onSelect = actions.onSelect;
    this.#actions = actions;
  }

  /**
   * Draws a row, and scrolls to the search's first hit in it.
   * @param {Row} row
   */
  draw(row) {
    const sections = isModelCall(row) ? this.#modelCallSections(row) : this.#callSections(row);
    const content = make("div", "content", this.#errorSection(row), sections);
    const pane = fill(this.#pane, this.#head(row), content);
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
    const related = isModelCall(row) ? this.#conversations.toolRows(row) : [modelCallsOf(row).at(-1)];
    const states = [row, ...related].map((each) => [each?.path, each?.status, each?.usage]);
    const nextTurn = isModelCall(row) && this.#conversations.turns.of(row).next?.row.path;
    return JSON.stringify([row.marks, states, nextTurn]);
  }

  /**
   * Draws the top of the pane: the call's name, path and figures.
   * @param {Row} row
   */
  #head(row) {
    const { onBack, onToggleRawText } = this.#actions;
    const address = () => location.href.split("#")[0] + pathToHash(row.path);
    const buttons = [
      onBack && button("quiet", "‹ Back", onBack),
      rawTextSwitch(onToggleRawText),
      copyButton("Copy path", () => row.path),
      PLACE !== "notebook" && copyButton("Copy link", address),
    ];
    const name = [kindIcon(row), make("b", "", row.name), statusBadge(row.outcome), row.isReused && tag("reused")];
    return make(
      "div",
      "head",
      make("div", "heading", make("div", "name", name), make("span", "copy-buttons", buttons)),
      make("h2", "", row.path),
      make("dl", "figures", figures(row)),
      isModelCall(row) && this.#turnLinks(row),
    );
  }

  /** @param {ModelRow} row */
  #turnLinks(row) {
    const { number, previous, next } = this.#conversations.turns.of(row);
    if (!previous && !next) return undefined;
    /** @type {(label: string, linked: Row | undefined) => HTMLElement} */
    const linkTo = (label, linked) => {
      const element = button("quiet", label, () => linked && this.#onSelect(linked));
      element.disabled = !linked;
      return element;
    };
    const place = make("b", "", `Turn ${formatCount(number)}`);
    return make("nav", "turns", linkTo("‹ Previous turn", previous?.row), place, linkTo("Next turn ›", next?.row));
  }

  /** @param {Row} row */
  #errorSection(row) {
    if (!row.error) return undefined;
    const summary = this.#widgets.text(row.error, "summary");
    const stack = row.stack && this.#widgets.text(row.stack.trimEnd());
    const copy = copyButton("Copy", () => row.stack ?? row.error);
    const retry = this.#conversations.retryOf(row);
    const goToRetry = retry && button("quiet", `Tried again: ${retry.status}`, () => this.#onSelect(retry));
    const title = row.status === "cancelled" ? "Cancelled" : "Error";
    return section(title, make("div", "failure", summary, stack), goToRetry, copy);
  }

  /** @param {Row} row */
  #callSections(row) {
    const widgets = this.#widgets;
    const doc = row.function?.doc;
    const args = this.#trace.values.json(row.args);
    const output = this.#trace.values.json(row.output);
    const copyArgs = copyButton("Copy", () => args);
    const copyOutput = copyButton("Copy", () => textOf(output) || output);
    const conversation = this.#conversationSection(row);
    // A graph's state has the same messages, and reads less well.
    const isConversationFirst = membersOf(output).has("messages");
    return [
      doc && widgets.text(doc, "prose doc"),
      isConversationFirst && conversation,
      args === undefined && withheldNote(),
      section("Arguments", widgets.members(args), copyArgs),
      section("Output", output && this.#output(row, output), copyOutput),
      row.marks && this.#marksSections(row.marks),
      !isConversationFirst && conversation,
      section("Session", widgets.members(row.session)),
      aboutSection(row, [
        ["Code", row.function?.location],
        ["Tool call id", row.toolCallId],
      ]),
    ];
  }

  /**
   * A text may be a model's answer, unless a tool returned it.
   * @param {Row} row
   * @param {string} json
   */
  #output(row, json) {
    const mayBeAnswer = row.kind !== "tool" && isString(json) && json !== '""' && mediaIn(json).length === 0;
    if (!mayBeAnswer) return this.#widgets.value(json);
    return make("div", "answer", this.#widgets.prose(textOf(json), "code"));
  }

  /** @param {ModelRow} row */
  #modelCallSections(row) {
    const about = aboutSection(row, row.model.facts);
    if (hasContent(row)) return [this.#comparedTurn(row), about];
    const isWithheld = row.parent.args === undefined;
    return [isWithheld && withheldNote(), about];
  }

  /**
   * Draws a model call beside the turn before it, or beside the call that the reader picks.
   * @param {ModelRow} row
   */
  #comparedTurn(row) {
    const { turns } = this.#conversations;
    const { modelCalls } = this.#trace;
    const index = modelCalls.indexOf(row);
    const usual = turns.of(row).comparable?.row;
    const nearby = modelCalls.slice(Math.max(index - PICKED_FROM, 0), index + PICKED_FROM);
    const others = [...new Set([usual ?? row, ...nearby])].filter((other) => other !== row && hasContent(other));
    others.sort((a, b) => a.start - b.start);
    const options = others.map((other) => {
      const words = [shortPath(other, row), other.name, turns.label(other)];
      return make("option", "", words.filter(Boolean).join(" · "));
    });
    const picker = make("select", "", make("option", "", "Nothing: the whole request"), options);
    picker.ariaLabel = "Compare with";
    picker.selectedIndex = usual ? others.indexOf(usual) + 1 : 0;
    const control = others.length > 0 && make("label", "picker caption", "Compare with…", picker);

    const element = make("div", "turn");
    const draw = () => fill(element, this.#conversationView(row).turn(others[picker.selectedIndex - 1], control));
    picker.onchange = () => {
      this.#search.highlight(draw());
      picker.focus();
    };
    return draw();
  }

  /**
   * Draws a call's last model call, whose request has all that the model was told.
   * @param {Row} row
   */
  #conversationSection(row) {
    const calls = modelCallsOf(row);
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
 * Returns the model calls of a call's conversation. An agent that makes none itself has those of its steps,
 * as a graph has those of its nodes. A tool's and another agent's are conversations of their own.
 * @param {Row} row
 */
function modelCallsOf(row) {
  const own = row.children.filter(isModelCall);
  if (own.length > 0 || row.kind !== "agent") return own;
  /** @type {ModelRow[]} */
  const found = [];
  const pending = [...row.children];
  for (const below of pending) {
    if (isModelCall(below)) found.push(below);
    else if (below.kind === "function") for (const child of below.children) pending.push(child);
  }
  return found.sort((a, b) => a.start - b.start);
}

/** @param {Row} row */
function figures(row) {
  const { usage } = row;
  const firstChunkMs = row.model?.first_chunk_ms;
  const cost = formatCost([row]).replace("?", "unknown");
  const mark = usage?.missing_tokens?.length ? "≥" : "";
  const tokens =
    usage && `${mark}${formatCount(usage.input_tokens)} in, ${mark}${formatCount(usage.output_tokens)} out`;
  return [
    figure("Diverged", row.divergence),
    figure(row.isOpen ? "Ran for" : "Took", formatDuration(row.ms)),
    figure("Own time", row.children.length > 0 && formatDuration(row.ownMs)),
    figure("First chunk", typeof firstChunkMs === "number" && formatDuration(firstChunkMs)),
    figure("Started at", formatDuration(row.start)),
    figure("Tokens", totalTokens(usage) > 0 && tokens),
    figure("Cache read", formatPositive(usage?.cache_read_tokens)),
    figure("Cache write", formatPositive(usage?.cache_write_tokens)),
    figure("Reasoning", formatPositive(usage?.reasoning_tokens)),
    figure("Cost", cost && withTooltip(make("span", "", cost), usageNote([usage]))),
    figure("Note", usage?.cost === null && usageNote([usage]), "note"),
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
