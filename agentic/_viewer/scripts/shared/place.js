// The reader's place in the list. The tab keeps it for the way back, and for going from one run to the next.

import { runAddress } from "#shared/addresses.js";

/** @import { Group, Run } from "#data.js" */

/**
 * @typedef {object} Place
 * @property {string} address The list's parameters, as its address has them.
 * @property {Record<string, string>} query The same, as the server takes them.
 * @property {number} limit How many rows and sessions were asked for.
 * @property {Stop[]} stops The runs in the order in which they were listed.
 * @property {number} count How many runs the list has in all. A search doesn't know, and has 0.
 * @property {string[]} foldedSessions
 * @property {string[]} chosen The ids of the runs that are ticked.
 * @property {number} scrollTop
 * @property {string} rowKey The row that the reader was at, or "".
 * @property {number} rowTop How far below the window's top that row was.
 */

/** @typedef {{ id: string, address: string }} Stop A run, and the address that its row leads to. */

export const RUNS_PER_PAGE = 100;

/** @returns {Place} */
function startOfList() {
  return {
    address: "",
    query: {},
    limit: RUNS_PER_PAGE,
    stops: [],
    count: 0,
    foldedSessions: [],
    chosen: [],
    scrollTop: 0,
    rowKey: "",
    rowTop: 0,
  };
}

/** @returns {Place} */
export function loadPlace() {
  return { ...startOfList(), ...JSON.parse(sessionStorage.getItem("place") ?? "{}") };
}

/** @param {Place} place */
export function savePlace(place) {
  sessionStorage.setItem("place", JSON.stringify(place));
}

/**
 * @param {Group[]} groups
 * @param {string} text What is searched for.
 * @returns {Stop[]}
 */
export function stopsOf(groups, text) {
  return groups.flatMap((group) => group.runs).map((run) => ({ id: run.id, address: addressOf(run, text) }));
}

/**
 * Returns the address of a run's page, at the search's first hit if there is one.
 * @param {Run} run
 * @param {string} text
 */
export function addressOf(run, text) {
  const firstHit = run.hits.at(0);
  return firstHit ? runAddress(run.id, firstHit.path, text) : runAddress(run.id);
}
