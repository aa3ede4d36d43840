// Two runs side by side: the calls that differ, and the selected call as each run has it.

import { Details } from "#run/details.js";
import { diff, markWords, splitLines } from "#run/diff.js";
import { totalFigures } from "#run/header.js";
import { Conversations } from "#run/messages.js";
import { Trace } from "#run/trace.js";
import { toggleRawText } from "#run/widgets.js";
import { hashToPath, pathToHash, runAddress } from "#shared/addresses.js";
import { byId, fill, findAll, handleKey, link, make, PLACE, statusBadge, targetOf } from "#shared/dom.js";
import { clamp, formatTime, plural } from "#shared/numbers.js";
import { Search } from "#shared/search.js";

/** @import { Difference, SideBySide } from "#data.js" */
/** @import { Content } from "#shared/dom.js" */

/** @typedef {{ letter: "A" | "B", trace: Trace, conversations: Conversations }} Side */

const CONTEXT_LINES = 2;
const ONLY_IN = new Map([
  ["added", "only in B"],
  ["gone", "only in A"],
]);

export class ComparePage {
  #sides;
  #notices;
  /** The differences of each call, by its path. The first divergence is first. */
  #differences;
  #path = "";

  /**
   * @param {SideBySide} data
   * @param {string} idOfA The id by which the server knows the first run.
   * @param {string} idOfB
   */
  constructor(data, idOfA = "", idOfB = "") {
    this.#sides = [readSide("A", new Trace(data.a, idOfA)), readSide("B", new Trace(data.b, idOfB))];
    this.#notices = data.notices;
    this.#differences = Map.groupBy(data.differences, (difference) => difference.path);
  }

  show() {
    const count = this.#differences.size;
    document.title = "Compare · agentic";
    const summary = count > 0 ? `Differences in ${plural(count, "call")}` : "The runs are the same";
    fill(byId("about"), `${summary}. Times don't count.`);
    fill(byId("runs"), this.#sides.map(runHeading));
    fill(byId("differing"), [...this.#differences].map(callLink)).hidden = count === 0;
    byId("main").hidden = false;
    this.#selectFromAddress();
    window.onhashchange = () => this.#selectFromAddress();
    document.onkeydown = (event) => {
      if (targetOf(event).closest("select, audio, video")) return;
      const inList = targetOf(event) === document.body || byId("differing").contains(targetOf(event));
      const moves = inList && { ArrowDown: () => this.#move(1), ArrowUp: () => this.#move(-1) };
      handleKey(event, { n: () => this.#move(1), N: () => this.#move(-1), r: () => this.#toggleRawText(), ...moves });
    };
  }

  #selectFromAddress() {
    const wanted = hashToPath(location.hash);
    const isKnown = this.#differences.has(wanted) || this.#sides.some((side) => side.trace.rowAt(wanted));
    const [first = this.#sides[0].trace.rows[0].path] = this.#differences.keys();
    const notices = [...this.#notices, wanted && !isKnown && `Neither run has a call at ${wanted}.`];
    const drawnNotices = notices.map((text) => text && make("p", "notice", text));
    fill(byId("notices"), drawnNotices);
    this.#path = isKnown ? wanted : first;
    this.#draw();
    byId("sides").scrollTop = 0;
  }

  /** @param {number} distance In calls that differ. */
  #move(distance) {
    const paths = [...this.#differences.keys()];
    const path = paths[clamp(paths.indexOf(this.#path) + distance, 0, paths.length - 1)];
    if (path !== undefined) location.replace(pathToHash(path));
  }

  #toggleRawText() {
    toggleRawText();
    this.#draw();
  }

  #draw() {
    for (const element of findAll("#differing a")) {
      const isSelected = element.getAttribute("href") === pathToHash(this.#path);
      element.ariaCurrent = String(isSelected);
      if (isSelected) element.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
    const differences = this.#differences.get(this.#path) ?? [];
    fill(byId("differences"), differences.map(differenceSection));
    for (const side of this.#sides) this.#drawSide(side);
  }

  /** @param {Side} side */
  #drawSide({ letter, trace, conversations }) {
    const pane = byId(letter.toLowerCase());
    const row = trace.rowAt(this.#path);
    if (!row) {
      fill(pane, make("p", "note content", `Run ${letter} has no such call.`));
      return;
    }
    const details = new Details(pane, trace, conversations, new Search(), {
      onSelect: (linked) => location.assign(pathToHash(linked.path)),
      onToggleRawText: () => this.#toggleRawText(),
    });
    details.draw(row);
  }
}

/**
 * @param {Side["letter"]} letter
 * @param {Trace} trace
 * @returns {Side}
 */
function readSide(letter, trace) {
  return { letter, trace, conversations: new Conversations(trace) };
}

/** @param {Side} side */
function runHeading({ letter, trace }) {
  const name = PLACE === "server" ? link("", runAddress(trace.servedId), trace.name) : trace.name;
  const about = [trace.startTime > 0 && formatTime(trace.startTime), trace.id.slice(0, 8)].filter(Boolean).join(" · ");
  const title = [make("span", "tag", letter), make("b", "", name), statusBadge(trace.status)];
  const heading = make("div", "title", title, make("span", "caption", about));
  return make("div", "", heading, make("dl", "figures", totalFigures(trace)));
}

/**
 * @param {[path: string, differences: Difference[]]} call
 * @param {number} index
 */
function callLink([path, differences], index) {
  const aspects = differences.map(({ what }) => ONLY_IN.get(what) ?? what).join(", ");
  const first = index === 0 && make("span", "tag changed", "first");
  return link("", pathToHash(path), [make("code", "", path), make("span", "caption", first, aspects)]);
}

/**
 * Draws both sides of a difference, line beside line, with the changed words marked.
 * @param {Difference} difference
 */
function differenceSection({ what, a, b }) {
  if (ONLY_IN.has(what)) return undefined;
  const hunks = diff(a === null ? [] : splitLines(a), b === null ? [] : splitLines(b), (line) => line);
  const pairs = hunks.map(({ change, items }, index) => {
    const text = items.join("\n") || " ";
    if (change === "same") return [sameLines(items), sameLines(items)];
    if (change === "added") return hunks[index - 1]?.change !== "removed" && [make("div"), changedLines("ins", text)];
    const next = hunks[index + 1];
    if (next?.change !== "added") return [changedLines("del", text), make("div")];
    const { removed, added } = markWords(text, next.items.join("\n"));
    return [changedLines("del", removed), changedLines("ins", added)];
  });
  return make("section", "", make("h3", "", what), make("div", "pair changes", pairs));
}

/**
 * Draws lines that both runs have. Of many, only the first and the last are drawn.
 * @param {string[]} lines
 */
function sameLines(lines) {
  const hidden = lines.length - 2 * CONTEXT_LINES;
  const gap = `… ${plural(hidden, "unchanged line")}`;
  const shown = hidden > 1 ? [...lines.slice(0, CONTEXT_LINES), gap, ...lines.slice(-CONTEXT_LINES)] : lines;
  return make("pre", "line", shown.join("\n") || " ");
}

/**
 * @param {"ins" | "del"} tag
 * @param {Content} lines
 */
function changedLines(tag, lines) {
  return make(tag, "", make("pre", "line", lines));
}
