// The list of runs: its requests, its order, the runs that are chosen, its keys, and the reader's place in it.

import { RunTable, rowActionAt, rowActions } from "#list/run-table.js";
import { drawSummary, formatTotals, whyEmpty } from "#list/summary.js";
import { compareAddress } from "#shared/addresses.js";
import { byId, fill, find, findAll, handleKey, targetOf } from "#shared/dom.js";
import { clamp, formatCount, plural } from "#shared/numbers.js";
import { loadPlace, RUNS_PER_PAGE, savePlace, stopsOf } from "#shared/place.js";
import { request, showingErrors } from "#shared/server.js";

/** @import { Group, ListResponse } from "#data.js" */
/** @import { Filters } from "#list/filters.js" */
/** @import { KeyActions } from "#shared/dom.js" */
/** @import { Place } from "#shared/place.js" */

/** The columns whose first click sorts from A to Z. The others start with the largest. */
const TEXT_COLUMNS = ["status", "name"];

export class RunList {
  #scroller = byId("list");
  #table = new RunTable();
  #filters;
  #limit = RUNS_PER_PAGE;
  /** The server's latest list, which the table may not show yet. @type {Group[]} */
  #latest = [];
  /** How many runs pass the filters, or 0 in a search. */
  #count = 0;
  /** The number of the latest request. The response to an earlier one is dropped. */
  #latestRequest = 0;
  /** Whether the list that the reader asked for is all there. Only then are its rows kept still. */
  #isComplete = false;
  /** Where the reader was before they opened a run, until the list is back there. @type {Place | undefined} */
  #placeToRestore;
  /** The last row when the reader asked for more, until more is there. @type {string | undefined} */
  #keyBeforeNextPage;
  /** The ids of up to two runs, in the order in which they were ticked. @type {string[]} */
  #chosen = [];
  /** The row that was clicked last. Not every browser gives a clicked link the focus. */
  #clickedKey = "";

  /** @param {Filters} filters */
  constructor(filters) {
    this.#filters = filters;
    const place = loadPlace();
    if (place.address === location.search) {
      this.#placeToRestore = place;
      this.#limit = place.limit;
      this.#chosen = place.chosen;
      this.#table.foldedSessions = new Set(place.foldedSessions);
    }
    this.#drawOrder();
    this.#bindControls();
  }

  /** Forgets the pages and the place of the earlier list, as the reader has asked for another. */
  startAfresh() {
    this.#latestRequest += 1;
    this.#limit = RUNS_PER_PAGE;
    this.#isComplete = false;
    this.#placeToRestore = undefined;
    this.#keyBeforeNextPage = undefined;
    this.#scroller.scrollTop = 0;
    this.#drawOrder();
  }

  /**
   * Requests the list and draws it. A search takes one request after another, until the page is full.
   * @returns {Promise<void>}
   */
  async load() {
    this.#latestRequest += 1;
    const thisRequest = this.#latestRequest;
    const response = await request("runs", { ...this.#filters.query, limit: String(this.#limit) });
    if (thisRequest !== this.#latestRequest) return;

    const isUnfinished = "searched" in response && response.searched < response.to_search;
    const goesOn = isUnfinished && response.groups.length < this.#limit;
    if (goesOn && this.#isComplete) return this.load(); // the results that are shown stay until the new ones are whole
    this.#latest = response.groups;
    this.#count = "totals" in response ? response.totals.count : 0;
    this.#draw(this.#isComplete && this.#isBeingRead());
    this.#drawSummary(response);
    byId("more").hidden = "has_more" in response ? !response.has_more : !isUnfinished || goesOn;
    if (goesOn) return this.load();
    this.#isComplete = true;
    this.#restorePlace();
    this.#focusNextPage();
  }

  /** Tells whether rows that moved would move from under the reader's pointer, eyes or keys. */
  #isBeingRead() {
    const rows = byId("runs");
    return rows.matches(":hover") || rows.contains(document.activeElement) || this.#scroller.scrollTop > 0;
  }

  /** @param {boolean} keepsStill Whether the rows only get new figures, while a button offers the rest. */
  #draw(keepsStill) {
    const query = this.#filters.parameters.text ?? "";
    if (keepsStill) this.#table.update(this.#latest);
    else this.#table.show(this.#latest, query);
    const shown = stopsOf(this.#table.groups, query).map((stop) => stop.id);
    const latest = stopsOf(this.#latest, query).map((stop) => stop.id);
    const known = new Set(shown);
    const added = latest.filter((id) => !known.has(id)).length;
    const news = fill(byId("news"), added > 0 ? `Show ${plural(added, "new run")}` : "Update the list");
    news.hidden = String(shown) === String(latest);
    this.#drawChosen();
  }

  /** @param {ListResponse} response */
  #drawSummary(response) {
    const found = `${plural(response.groups.length, "run")} found`;
    drawSummary("totals" in response ? formatTotals(response.totals) : found, response);
    let progress = response.groups.length > 0 ? "" : whyEmpty(response);
    if ("searched" in response && response.searched < response.to_search) {
      progress = `Searched ${formatCount(response.searched)} of ${plural(response.to_search, "run")}.`;
    }
    fill(byId("progress"), progress);
  }

  #order() {
    const { sort = "started", ascending } = this.#filters.parameters;
    return { column: sort, isAscending: Boolean(ascending) };
  }

  #drawOrder() {
    const { column, isAscending } = this.#order();
    const direction = isAscending ? "ascending" : "descending";
    for (const heading of findAll("#list th:has([data-sort])")) {
      heading.ariaSort = heading.querySelector("button")?.dataset.sort === column ? direction : null;
    }
  }

  /** @param {string} column */
  #sortBy(column) {
    const current = this.#order();
    const isAscending = column === current.column ? !current.isAscending : TEXT_COLUMNS.includes(column);
    const isDefault = column === "started" && !isAscending;
    this.#filters.change({ sort: isDefault ? "" : column, ascending: isAscending ? "true" : "" });
  }

  /**
   * Ticks a run, or takes its tick away. A third run takes the place of the first.
   * @param {string} id
   */
  #toggleChosen(id) {
    const others = this.#chosen.filter((each) => each !== id);
    this.#chosen = this.#chosen.includes(id) ? others : [...others, id].slice(-2);
    this.#drawChosen();
  }

  #drawChosen() {
    for (const box of findAll("#runs input")) {
      if (box instanceof HTMLInputElement) box.checked = this.#chosen.includes(box.value);
    }
    const [a, b] = this.#chosen;
    byId("chosen").hidden = !a;
    fill(byId("chosen-count"), b ? "2 runs" : "Choose another run to compare it with.");
    const link = find("#compare-chosen", HTMLAnchorElement);
    link.hidden = !b;
    if (b) link.href = compareAddress(a, b);
  }

  #savePlace() {
    if (this.#placeToRestore) return;
    const clicked = rowActions().find((action) => action.dataset.key === this.#clickedKey);
    const row = rowActionAt(document.activeElement) ?? clicked;
    const { query } = this.#filters;
    savePlace({
      address: location.search,
      query,
      limit: this.#limit,
      stops: stopsOf(this.#table.groups, query.text ?? ""),
      count: this.#count,
      foldedSessions: [...this.#table.foldedSessions],
      chosen: this.#chosen,
      scrollTop: this.#scroller.scrollTop,
      rowKey: row?.dataset.key ?? "",
      rowTop: row?.getBoundingClientRect().top ?? 0,
    });
  }

  /** Puts the row that the reader left from back where it was on the screen, though new runs may stand above it. */
  #restorePlace() {
    const place = this.#placeToRestore;
    this.#placeToRestore = undefined;
    if (!place) return;
    this.#scroller.scrollTop = place.scrollTop;
    const row = rowActions().find((action) => action.dataset.key === place.rowKey);
    if (!row) return;
    if (place.rowTop) this.#scroller.scrollTop += row.getBoundingClientRect().top - place.rowTop;
    row.focus();
  }

  async #showMore() {
    this.#keyBeforeNextPage = rowActions().at(-1)?.dataset.key;
    this.#limit += RUNS_PER_PAGE;
    this.#isComplete = false;
    await showingErrors(() => this.load());
  }

  /** Focuses the first row of the page that the reader asked for, whichever request has brought it. */
  #focusNextPage() {
    const lastKey = this.#keyBeforeNextPage;
    this.#keyBeforeNextPage = undefined;
    if (!lastKey) return;
    const actions = rowActions();
    actions.at(actions.findIndex((action) => action.dataset.key === lastKey) + 1)?.focus();
  }

  #bindControls() {
    byId("more").onclick = () => this.#showMore();
    byId("news").onclick = () => {
      this.#draw(false);
      this.#scroller.scrollTop = 0;
    };
    byId("clear-chosen").onclick = () => {
      this.#chosen = [];
      this.#drawChosen();
    };
    for (const heading of findAll("#list [data-sort]")) {
      heading.onclick = () => this.#sortBy(heading.dataset.sort ?? "");
    }
    byId("runs").onclick = (event) => this.#onRowClick(targetOf(event));
    document.onkeydown = (event) => handleKey(event, this.#keyActions(targetOf(event)));
    addEventListener("pagehide", () => this.#savePlace());
    addEventListener("pageshow", (event) => {
      // The browser has kept this page as it was left, but the reader may have gone on to other runs since.
      if (!event.persisted) return;
      this.#placeToRestore = loadPlace();
      this.#restorePlace();
    });
  }

  /** @param {Element} target */
  #onRowClick(target) {
    const action = rowActionAt(target);
    this.#clickedKey = action?.dataset.key ?? "";
    if (target instanceof HTMLInputElement) this.#toggleChosen(target.value);
    const isSelectingText = Boolean(getSelection()?.toString());
    if (!target.closest("a, button, label") && !isSelectingText) action?.click();
  }

  /**
   * @param {Element} focused
   * @returns {KeyActions}
   */
  #keyActions(focused) {
    const usesArrows = focused.matches("select, [type=datetime-local]");
    if (usesArrows || !this.#scroller.checkVisibility()) return {};
    const moveDown = () => moveFocus(focused, 1);
    const moveUp = () => moveFocus(focused, -1);
    if (this.#filters.form.contains(focused)) return { ArrowDown: moveDown, Escape: moveDown };
    return {
      ArrowDown: moveDown,
      ArrowUp: moveUp,
      j: moveDown,
      k: moveUp,
      Home: () => moveFocus(focused, -Infinity),
      End: () => moveFocus(focused, Infinity),
      x: () => focused.closest("tr")?.querySelector("input")?.click(),
      "/": () => find("#filters [name=text]", HTMLInputElement).select(),
    };
  }
}

/**
 * @param {Element} focused
 * @param {number} distance In rows. From outside the list, 1 leads to the first row.
 */
function moveFocus(focused, distance) {
  const actions = rowActions();
  const current = rowActionAt(focused);
  const index = current ? actions.indexOf(current) : -1;
  actions.at(clamp(index + distance, 0, actions.length - 1))?.focus();
}
