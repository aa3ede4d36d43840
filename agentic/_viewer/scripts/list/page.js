// The list of runs as a whole: its filters, which the address keeps, its requests to the server, and its keys.

import { formatTotalCost, hitRow, runRow, sessionRow } from "#list/rows.js";
import { listAddress } from "#shared/addresses.js";
import { byId, fill, find, findAll, handleKey, make, targetOf } from "#shared/dom.js";
import { clamp, formatCount, formatShortCount, plural } from "#shared/numbers.js";
import { request, showingErrors } from "#shared/server.js";
import { formatTokens } from "#shared/usage.js";

/** @import { Group, ListResponse, Run, Totals } from "#data.js" */
/** @import { KeyActions } from "#shared/dom.js" */

const RUNS_PER_PAGE = 100;
const TYPING_DELAY_MS = 250;

export class ListPage {
  #form = find("#filters", HTMLFormElement);
  #limit = RUNS_PER_PAGE;
  /** @type {Group[]} */
  #groups = [];
  /** @type {Set<string>} */
  #foldedSessions = new Set();
  /** The number of the latest request. The response to an earlier one is dropped. */
  #latestRequest = 0;
  /** Whether no request has been made yet, or the latest one failed. */
  #needsRequest = true;
  /** An unfinished search goes on with the runs that started before this time. @type {number | null} */
  #searchCursor = null;
  /** What the rows were last drawn from, as JSON. */
  #drawnState = "";
  /** @type {number | undefined} */
  #typingTimer;

  constructor() {
    this.#fillFormFromAddress();
    rememberFilters();
    this.#form.oninput = () => {
      clearTimeout(this.#typingTimer);
      this.#typingTimer = setTimeout(() => this.#applyFilters(), TYPING_DELAY_MS);
    };
    byId("more").onclick = () => this.#showMore();
    byId("runs").onclick = (event) => {
      const target = targetOf(event);
      const isSelectingText = Boolean(getSelection()?.toString());
      if (target.closest("a, button") || isSelectingText) return;
      rowActionAt(target)?.click();
    };
    document.onkeydown = (event) => handleKey(event, this.#keyActions(targetOf(event)));
  }

  /** Loads the list again, so that new runs appear. A search that has been answered is not repeated. */
  async refresh() {
    if (!this.#filters().text || this.#needsRequest) await this.#load();
  }

  #fillFormFromAddress() {
    for (const [name, value] of new URLSearchParams(location.search)) {
      const field = this.#form.elements.namedItem(name);
      if (field instanceof HTMLInputElement && field.type === "checkbox") field.checked = true;
      else if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) field.value = value;
    }
  }

  /** Returns the form's fields that aren't empty. */
  #filters() {
    /** @type {Record<string, string>} */
    const filters = {};
    for (const [name, value] of new FormData(this.#form)) {
      if (value) filters[name] = String(value);
    }
    return filters;
  }

  async #applyFilters() {
    history.replaceState(null, "", listAddress(this.#filters()));
    rememberFilters();
    this.#limit = RUNS_PER_PAGE;
    await showingErrors(() => this.#load());
  }

  async #showMore() {
    const firstNew = rowActions().length;
    this.#limit += RUNS_PER_PAGE;
    await showingErrors(() => this.#load(this.#searchCursor));
    rowActions().at(firstNew)?.focus();
  }

  /**
   * Requests the list and draws it. A search takes one request after another, until the page is full.
   * @param {number | null} searchCursor Where an unfinished search goes on, or null to start afresh.
   */
  async #load(searchCursor = null) {
    const parameters = this.#filters();
    parameters.limit = String(this.#limit);
    if (searchCursor !== null) parameters.before = String(searchCursor);

    this.#latestRequest += 1;
    const thisRequest = this.#latestRequest;
    this.#needsRequest = false;
    const response = await request("runs", parameters).catch((/** @type {unknown} */ error) => {
      this.#needsRequest = true;
      throw error;
    });
    if (thisRequest !== this.#latestRequest) return;

    this.#groups = searchCursor === null ? response.groups : [...this.#groups, ...response.groups];
    const isUnfinished = "searched" in response && response.searched < response.to_search;
    this.#searchCursor = isUnfinished ? response.before : null;
    const isPageFull = this.#groups.length >= this.#limit;
    const hasMore = "has_more" in response ? response.has_more : isUnfinished && isPageFull;
    this.#drawRows();
    this.#drawSummary(response);
    byId("more").hidden = !hasMore;
    if (isUnfinished && !isPageFull) await this.#load(this.#searchCursor);
  }

  /** Draws the rows if they have changed. The focus stays on its row. */
  #drawRows() {
    const query = this.#filters().text ?? "";
    const state = JSON.stringify([this.#groups, [...this.#foldedSessions], query]);
    if (state === this.#drawnState) return;
    this.#drawnState = state;
    const focusedKey = document.activeElement?.getAttribute("data-key");
    const rows = this.#groups.map((group) => this.#groupRows(group, query));
    fill(byId("runs"), rows);
    const focused = rowActions().find((action) => action.dataset.key === focusedKey);
    focused?.focus({ preventScroll: true });
  }

  /**
   * @param {Group} group
   * @param {string} query
   */
  #groupRows(group, query) {
    const isSession = "session" in group;
    /** @param {Run} run */
    const runWithHits = (run) => [runRow(run, isSession, query), run.hits.map((hit) => hitRow(run, hit, query))];
    if (!isSession) return group.runs.map(runWithHits);
    const isExpanded = !this.#foldedSessions.has(group.session);
    const heading = sessionRow(group, isExpanded, () => this.#toggleSession(group.session));
    return [heading, isExpanded && group.runs.map(runWithHits)];
  }

  /** @param {ListResponse} response */
  #drawSummary(response) {
    const summary =
      "totals" in response ? formatTotals(response.totals) : `${plural(this.#groups.length, "run")} found`;
    fill(byId("about"), make("span", "", summary));
    const { problems } = response;
    fill(byId("notices"), problems.length > 0 && make("p", "notice", `Left out: ${problems.join(" · ")}`));
    fill(byId("progress"), this.#progressText(response));
  }

  /**
   * Returns the line below the list: how far a search has come, or why the list is empty.
   * @param {ListResponse} response
   */
  #progressText(response) {
    if ("searched" in response && response.searched < response.to_search) {
      return `Searched ${formatCount(response.searched)} of ${plural(response.to_search, "run")}.`;
    }
    if (this.#groups.length > 0) return "";
    return response.saved ? "No run matches." : "No run has been saved here yet. New ones appear by themselves.";
  }

  /** @param {string} session */
  #toggleSession(session) {
    if (this.#foldedSessions.has(session)) this.#foldedSessions.delete(session);
    else this.#foldedSessions.add(session);
    this.#drawRows();
  }

  /**
   * @param {Element} focused
   * @returns {KeyActions}
   */
  #keyActions(focused) {
    if (focused instanceof HTMLSelectElement) return {};
    const moveDown = () => moveFocus(focused, 1);
    if (this.#form.contains(focused)) return { ArrowDown: moveDown, Escape: moveDown };
    return {
      ArrowDown: moveDown,
      ArrowUp: () => moveFocus(focused, -1),
      Home: () => moveFocus(focused, -Infinity),
      End: () => moveFocus(focused, Infinity),
      "/": () => find("#filters [name=text]", HTMLInputElement).select(),
    };
  }
}

/** Stores the address's filters for a run's page, whose link back to the list has them. */
function rememberFilters() {
  sessionStorage.setItem("filters", location.search);
}

/** @param {Totals} totals */
function formatTotals(totals) {
  const tokens = formatTokens([totals.usage], formatShortCount);
  const facts = [
    plural(totals.count, "run"),
    totals.failed > 0 && `${formatCount(totals.failed)} failed`,
    tokens && `${tokens} tokens`,
    formatTotalCost(totals).replace("?", ""),
  ];
  return facts.filter(Boolean).join(" · ");
}

/** Returns the main link or button of each row. */
function rowActions() {
  return findAll("#runs .row-action");
}

/**
 * Returns the main link or button of the row that holds an element.
 * @param {Element} element
 */
function rowActionAt(element) {
  const action = element.closest("tr")?.querySelector(".row-action");
  return action instanceof HTMLElement ? action : undefined;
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
