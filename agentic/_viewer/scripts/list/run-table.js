// The body of the list's table. A row that hasn't changed is never drawn again, so a click or a selection survives.

import { hitRow, runRow, sessionRow } from "#list/rows.js";
import { byId, findAll } from "#shared/dom.js";

/** @import { Group, Run } from "#data.js" */

export class RunTable {
  /** What the table shows. @type {Group[]} */
  groups = [];
  /** @type {Set<string>} */
  foldedSessions = new Set();
  #query = "";
  /** The rows that are drawn, by the JSON of what each was drawn from. @type {Map<string, HTMLElement>} */
  #rows = new Map();

  /**
   * @param {Group[]} groups
   * @param {string} query The text that is searched for.
   */
  show(groups, query) {
    this.groups = groups;
    this.#query = query;
    this.#draw();
  }

  /**
   * Gives the rows their latest figures, and neither adds, removes nor moves any.
   * @param {Group[]} latest
   */
  update(latest) {
    const runs = new Map(latest.flatMap((group) => group.runs).map((run) => [run.id, run]));
    const sessions = new Map(latest.filter((group) => "session" in group).map((group) => [group.session, group]));
    /** @param {Run} run */
    const updated = (run) => ({ ...(runs.get(run.id) ?? run), hits: run.hits });
    this.groups = this.groups.map((group) => {
      const session = "session" in group ? sessions.get(group.session) : undefined;
      return { ...(session ?? group), runs: group.runs.map(updated) };
    });
    this.#draw();
  }

  #draw() {
    const focusedKey = rowActionAt(document.activeElement)?.dataset.key;
    const earlier = this.#rows;
    this.#rows = new Map();
    /** @type {(state: unknown[], makeRow: () => HTMLElement) => void} */
    const add = (state, makeRow) => {
      const json = JSON.stringify([this.#query, ...state]);
      this.#rows.set(json, earlier.get(json) ?? makeRow());
    };
    for (const group of this.groups) {
      const isSession = "session" in group;
      const isExpanded = !isSession || !this.foldedSessions.has(group.session);
      if (isSession) add([group, isExpanded], () => sessionRow(group, isExpanded, () => this.#toggle(group.session)));
      for (const run of isExpanded ? group.runs : []) {
        add([run, isSession], () => runRow(run, isSession, this.#query));
        for (const hit of run.hits) add([run.id, hit], () => hitRow(run, hit, this.#query));
      }
    }
    arrange(byId("runs"), [...this.#rows.values()]);
    if (focusedKey && !rowActionAt(document.activeElement)) {
      const focused = rowActions().find((action) => action.dataset.key === focusedKey);
      focused?.focus({ preventScroll: true });
    }
  }

  /** @param {string} session */
  #toggle(session) {
    if (!this.foldedSessions.delete(session)) this.foldedSessions.add(session);
    this.#draw();
  }
}

/**
 * Makes these the children of an element, and leaves alone those that are in their place already.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
function arrange(parent, children) {
  /** @type {Set<Element>} */
  const wanted = new Set(children);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** Returns the main link or button of each row. */
export function rowActions() {
  return findAll("#runs .row-action");
}

/**
 * Returns the main link or button of the row that holds an element.
 * @param {Element | null} element
 */
export function rowActionAt(element) {
  const action = element?.closest("tr")?.querySelector(".row-action");
  return action instanceof HTMLElement ? action : undefined;
}
