// The links from a served run to other runs: the turns of its session before and after it, and a comparison.

import { compareAddress, runAddress } from "#shared/addresses.js";
import { byId, fill, find, link, make } from "#shared/dom.js";
import { formatCount } from "#shared/numbers.js";
import { request, showingErrors } from "#shared/server.js";

/**
 * @param {string} id
 * @param {boolean} hasSession
 */
export function drawRelated(id, hasSession) {
  find("#compare", HTMLAnchorElement).href = compareAddress(id);
  if (!hasSession) return;
  showingErrors(async () => {
    const { turns, turn } = await request("related", { id });
    if (turns.length < 2) return;
    const place = make("b", "", `Turn ${formatCount(turn + 1)} of ${formatCount(turns.length)}`);
    fill(byId("session-turns"), turnLink(turns[turn - 1], "‹ Previous"), place, turnLink(turns[turn + 1], "Next ›"));
  });
}

/**
 * @param {string | undefined} id
 * @param {string} label
 */
function turnLink(id, label) {
  return id ? link("", runAddress(id), label) : make("span", "note", label);
}
