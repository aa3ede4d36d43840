// A run's page as a whole: what is selected, and what the keys, the buttons and the address do.

import { Details } from "#run/details.js";
import { setUpDivider } from "#run/divider.js";
import { drawFindings } from "#run/findings.js";
import { drawHeader } from "#run/header.js";
import { matchingRows, namedRow } from "#run/matches.js";
import { Conversations } from "#run/messages.js";
import { isModelCall } from "#run/trace.js";
import { Tree } from "#run/tree.js";
import { toggleRawText } from "#run/widgets.js";
import { hashToPath, pathToHash } from "#shared/addresses.js";
import { byId, fill, find, findAll, handleKey, PLACE, targetOf } from "#shared/dom.js";
import { clamp, formatCount } from "#shared/numbers.js";
import { Search } from "#shared/search.js";

/** @import { Row, Trace } from "#run/trace.js" */
/** @import { Order } from "#run/tree.js" */
/** @import { KeyActions } from "#shared/dom.js" */

/** @typedef {{ path: string, scrollTop: number }} Place A call, and how far its details were scrolled. */

/** Browsers refuse more than a few changes of address a second, and a held key would make more. */
const ADDRESS_INTERVAL_MS = 150;

export class RunPage {
  #searchBox = find("#search", HTMLInputElement);
  #pane = byId("pane");
  #trace;
  #conversations;
  #tree;
  #search;
  /** The rows that match the search. @type {Row[]} */
  #matches = [];
  /** False until the whole trace has come or the reader has selected a row. */
  #hasSelection = false;
  /** The `Details.fingerprint` of what the pane shows. */
  #drawnFingerprint = "";
  /** @type {number | undefined} */
  #addressTimer;
  /** The places that links were followed from, in a notebook, whose history isn't the page's. @type {Place[]} */
  #trail = [];

  /**
   * Sets up the controls. Nothing is drawn until `show` is called.
   * @param {Trace} trace
   */
  constructor(trace, query = "") {
    this.#trace = trace;
    this.#conversations = new Conversations(trace);
    this.#tree = new Tree(trace, this.#conversations, (row) => this.#select(row));
    this.#search = new Search(query);
    this.#searchBox.value = query;
    setUpDivider();
    this.#bindControls();
  }

  /**
   * Shows the trace, or a later state of it.
   * @param {Trace} trace
   * @param {boolean} isPartial Whether it has only the first calls of a large run.
   */
  show(trace, isPartial = false) {
    const previous = this.#hasSelection ? this.#selected : undefined;
    const wasFollowing = this.#isFollowing();
    this.#trace = trace;
    this.#conversations = new Conversations(trace);
    byId("main").hidden = false;
    drawHeader(trace);
    drawFindings(trace, (path) => this.#follow(path));
    this.#tree.setTrace(trace, this.#conversations);
    this.#findMatches();
    this.#drawControls();

    const lastRow = this.#tree.listed.at(-1);
    if (isPartial) {
      this.#showRow(trace.rows[0]); // the address stays, as its call may be yet to come
      this.#hasSelection = false;
    } else if (!previous) {
      this.#openAddress();
    } else if (wasFollowing && lastRow?.path !== previous.path) {
      this.#select(lastRow);
    } else {
      this.#keepSelection(previous.path);
    }

    const isFocusFree = PLACE !== "notebook" && document.activeElement === document.body;
    if (!previous && isFocusFree) this.#tree.element.focus();
  }

  get #selected() {
    return this.#tree.selected;
  }

  /** Tells whether the reader is at the last row of a live run, so that the selection moves to each new last row. */
  #isFollowing() {
    const isAtEnd = this.#tree.order === "tree" && this.#selected === this.#tree.listed.at(-1);
    return isAtEnd && this.#selected.depth > 0 && this.#trace.openLeaves.length > 0;
  }

  /** Returns the row to open at: the call in the address or, for a run that went wrong, where it did. */
  #initialRow() {
    const trace = this.#trace;
    const inAddress = this.#rowInAddress();
    if (inAddress) {
      // The list's search names a call for a hit in one of its prompts, and here those have rows of their own.
      const candidates = [inAddress, ...inAddress.children.filter(isModelCall)];
      return candidates.find((row) => this.#tree.matches.has(row)) ?? inAddress;
    }
    const killed = trace.openLeaves.find((row) => row.status === "killed");
    if (trace.status === "killed" && killed) return killed;
    if (trace.failureCause) return trace.failureCause;
    return trace.status === "running" ? trace.rows.at(-1) : trace.rows[0];
  }

  #rowInAddress() {
    return this.#trace.rowAt(hashToPath(location.hash));
  }

  /** Selects the call that the address names, and says so if the run has none there. */
  #openAddress() {
    const path = hashToPath(location.hash);
    const isWrong = path !== "" && !path.startsWith("token=") && !this.#rowInAddress();
    /** @type {Place | null} */
    const place = history.state;
    const nearest = isWrong ? this.#trace.rows.findLast((row) => path.startsWith(`${row.path}/`)) : undefined;
    this.#select(nearest ?? this.#initialRow());
    if (place?.path === path) this.#pane.scrollTop = place.scrollTop;
    fill(byId("wrong-address"), `This run has no call at ${path}.`).hidden = !isWrong;
  }

  /**
   * Follows a link to a call, so that Back returns to the place that the reader leaves.
   * @param {string} path
   */
  #follow(path) {
    // The link may have outlasted an update, so its row is looked up in the latest trace.
    const row = this.#trace.rowAt(path);
    if (!row || row === this.#selected) return;
    const place = { path: this.#selected.path, scrollTop: this.#pane.scrollTop };
    if (PLACE === "notebook") {
      this.#trail.push(place);
    } else {
      history.replaceState(place, "", pathToHash(place.path));
      history.pushState(null, "", pathToHash(path));
    }
    this.#select(row);
  }

  #goBackInNotebook() {
    const place = this.#trail.pop();
    if (!place) return;
    this.#select(this.#trace.rowAt(place.path));
    this.#pane.scrollTop = place.scrollTop;
  }

  /** @param {"previous" | "next"} direction */
  #selectTurn(direction) {
    const row = this.#selected;
    if (isModelCall(row)) this.#select(this.#conversations.turns.of(row)[direction]?.row);
  }

  #toggleRawText() {
    toggleRawText();
    this.#redrawDetails();
  }

  /** @param {Row | undefined} row Undefined leaves the selection as it is. */
  #select(row) {
    if (!row) return;
    this.#hasSelection = true;
    byId("wrong-address").hidden = true;
    this.#showRow(row);
    if (PLACE !== "notebook") this.#updateAddress();
  }

  /** @param {Row} row */
  #showRow(row) {
    this.#tree.reveal(row);
    this.#drawDetails();
    this.#drawControls();
  }

  #updateAddress() {
    const hash = pathToHash(this.#selected.path);
    if (this.#addressTimer !== undefined || location.hash === hash) return;
    history.replaceState(null, "", hash);
    this.#addressTimer = setTimeout(() => {
      this.#addressTimer = undefined;
      // Catch up with the selection, unless the reader has entered another address meanwhile.
      if (location.hash === hash) this.#updateAddress();
    }, ADDRESS_INTERVAL_MS);
  }

  /**
   * Keeps the reader's place after an update. The details are redrawn only if the call has changed.
   * @param {string} path
   */
  #keepSelection(path) {
    const row = this.#trace.rowAt(path) ?? this.#trace.rows[0];
    this.#tree.selected = row;
    this.#tree.draw();
    this.#drawControls();
    const details = this.#details();
    if (details.fingerprint(row) === this.#drawnFingerprint) {
      details.drawFigures(row);
      return;
    }
    this.#redrawDetails();
  }

  #redrawDetails() {
    const { scrollTop } = this.#pane;
    this.#drawDetails();
    this.#pane.scrollTop = scrollTop;
  }

  #drawDetails() {
    const hadFocus = this.#pane.contains(document.activeElement);
    const details = this.#details();
    details.draw(this.#selected);
    this.#drawnFingerprint = details.fingerprint(this.#selected);
    if (hadFocus) this.#pane.focus();
  }

  #details() {
    return new Details(this.#pane, this.#trace, this.#conversations, this.#search, {
      onSelect: (row) => this.#follow(row.path),
      onToggleRawText: () => this.#toggleRawText(),
      onBack: this.#trail.length > 0 ? () => this.#goBackInNotebook() : undefined,
    });
  }

  #drawControls() {
    fill(byId("found"), this.#search.query && this.#matchCountLabel());
    byId("previous").hidden = this.#matches.length < 2;
    byId("next").hidden = this.#matches.length < 2;

    const { errors, openLeaves } = this.#trace;
    const errorButton = fill(find("#error", HTMLButtonElement), this.#errorButtonLabel());
    errorButton.disabled = errors.length === 0 && openLeaves.length === 0;
    errorButton.classList.toggle("error", errors.length > 0);

    fill(byId("fold"), this.#tree.foldedPaths.size > 0 ? "Unfold all" : "Fold all");
    for (const choice of findAll("#orders button")) {
      choice.ariaPressed = String(choice.dataset.order === this.#tree.order);
    }
  }

  #matchCountLabel() {
    const total = formatCount(this.#matches.length);
    const index = this.#matches.indexOf(this.#selected);
    return index >= 0 ? `${formatCount(index + 1)} of ${total}` : `${total} found`;
  }

  #errorButtonLabel() {
    const { errors, openLeaves } = this.#trace;
    if (errors.length > 0) return `Next error (${formatCount(errors.length)})`;
    if (openLeaves.length === 0) return "No errors";
    return openLeaves.some((row) => row.status === "running") ? "Where it is" : "Where it stopped";
  }

  #findMatches() {
    this.#matches = matchingRows(this.#search, this.#trace, this.#conversations);
    this.#tree.search = this.#search;
    this.#tree.matches = new Set(this.#matches);
  }

  /** @param {string} query */
  #searchFor(query) {
    this.#search = new Search(query);
    this.#findMatches();
    this.#select(namedRow(this.#search, this.#trace) ?? this.#matches.at(0) ?? this.#selected);
  }

  /**
   * Selects the next of some rows. After the last comes the first.
   * @param {Row[]} rows In the order of the tree.
   */
  #selectNext(rows) {
    this.#select(rows.find((row) => row.index > this.#selected.index) ?? rows.at(0));
  }

  /** @param {Row[]} rows In the order of the tree. */
  #selectPrevious(rows) {
    this.#select(rows.findLast((row) => row.index < this.#selected.index) ?? rows.at(-1));
  }

  /** Returns the rows that "Next error" visits: where an error arose, and where the run is or stopped. */
  #errorsAndOpenLeaves() {
    return [...this.#trace.errors, ...this.#trace.openLeaves].sort((a, b) => a.index - b.index);
  }

  /** @param {number} distance In rows. */
  #moveSelection(distance) {
    const { listed } = this.#tree;
    const index = listed.indexOf(this.#selected) + distance;
    this.#select(listed[clamp(index, 0, listed.length - 1)]);
  }

  /**
   * Changes the order. Asking for the same ranking again goes back to the tree, at the selected call.
   * @param {Order} order
   */
  #orderBy(order) {
    const tree = this.#tree;
    tree.order = order === tree.order ? "tree" : order;
    tree.layOut();
    this.#select(tree.order === "tree" ? this.#selected : tree.listed[0]);
  }

  /** Unfolds all rows if any is folded. Otherwise it folds all below the roots or, if none can be, the roots. */
  #toggleAll() {
    const tree = this.#tree;
    if (tree.foldedPaths.size > 0) {
      tree.foldedPaths.clear();
    } else {
      const parents = this.#trace.rows.filter((row) => row.children.length > 0);
      const belowRoots = parents.filter((row) => row.depth > 0);
      const toFold = belowRoots.length > 0 ? belowRoots : parents;
      tree.foldedPaths = new Set(toFold.map((row) => row.path));
    }
    tree.order = "tree";
    tree.layOut();
    // If the selected row is now hidden, this is the ancestor that hides it.
    this.#select(tree.listed.findLast((row) => row.index <= this.#selected.index));
  }

  #bindControls() {
    this.#searchBox.oninput = () => this.#searchFor(this.#searchBox.value);
    byId("previous").onclick = () => this.#selectPrevious(this.#matches);
    byId("next").onclick = () => this.#selectNext(this.#matches);
    byId("error").onclick = () => this.#selectNext(this.#errorsAndOpenLeaves());
    byId("fold").onclick = () => this.#toggleAll();
    for (const choice of findAll("#orders [data-order], #columns [data-order]")) {
      const order = /** @type {Order} */ (choice.dataset.order);
      choice.onclick = () => this.#orderBy(order);
    }
    document.onkeydown = (event) => handleKey(event, this.#keyActions(targetOf(event)));
    window.onhashchange = () => this.#openAddress();
  }

  /**
   * @param {Element} focused
   * @returns {KeyActions}
   */
  #keyActions(focused) {
    const focusTree = () => this.#tree.element.focus();
    const nextMatch = () => this.#selectNext(this.#matches);
    const previousMatch = () => this.#selectPrevious(this.#matches);
    if (focused === this.#searchBox) {
      return {
        Enter: (event) => (event.shiftKey ? previousMatch() : nextMatch()),
        Escape: focusTree,
        ArrowDown: focusTree,
      };
    }
    if (focused.closest("select, audio, video")) return {};
    return {
      "/": () => this.#searchBox.select(),
      n: nextMatch,
      N: previousMatch,
      e: () => this.#selectNext(this.#errorsAndOpenLeaves()),
      E: () => this.#selectPrevious(this.#errorsAndOpenLeaves()),
      s: () => this.#orderBy("time"),
      t: () => this.#orderBy("tokens"),
      c: () => this.#orderBy("cost"),
      f: () => this.#toggleAll(),
      r: () => this.#toggleRawText(),
      "[": () => this.#selectTurn("previous"),
      "]": () => this.#selectTurn("next"),
      d: () => this.#pane.focus(),
      Escape: focusTree,
      ...this.#treeKeyActions(focused),
    };
  }

  /**
   * Returns the keys that move in the tree. They work from the buttons above it too, except Enter and Space.
   * @param {Element} focused
   * @returns {KeyActions}
   */
  #treeKeyActions(focused) {
    if (focused !== document.body && !byId("calls").contains(focused)) return {};
    const tree = this.#tree;
    const row = this.#selected;
    const isUnfolded = tree.canFold(row) && !tree.isFolded(row);
    const toggle = () => {
      tree.toggle(row);
      this.#select(row);
    };
    const moves = {
      ArrowDown: () => this.#moveSelection(1),
      ArrowUp: () => this.#moveSelection(-1),
      PageDown: () => this.#moveSelection(tree.rowsInView),
      PageUp: () => this.#moveSelection(-tree.rowsInView),
      Home: () => this.#moveSelection(-Infinity),
      End: () => this.#moveSelection(Infinity),
      ArrowLeft: () => (isUnfolded ? toggle() : this.#select(row.parent)),
      ArrowRight: () => (isUnfolded ? this.#moveSelection(1) : toggle()),
    };
    return focused === tree.element ? { ...moves, Enter: toggle, " ": toggle } : moves;
  }
}
