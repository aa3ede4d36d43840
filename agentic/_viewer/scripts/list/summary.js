// What the list and the overview both say about the runs: their totals, the files left out, and why there are none.

import { formatTotalCost } from "#list/rows.js";
import { byId, fill, make } from "#shared/dom.js";
import { formatCount, formatShortCount, plural } from "#shared/numbers.js";
import { formatTokens } from "#shared/usage.js";

/** @import { AboutFolders, Totals } from "#data.js" */

/**
 * @param {string} summary
 * @param {AboutFolders} about
 */
export function drawSummary(summary, { problems }) {
  fill(byId("about"), make("span", "", summary));
  fill(byId("notices"), problems.length > 0 && make("p", "notice", `Left out: ${problems.join(" · ")}`));
}

/** @param {Totals} totals */
export function formatTotals(totals) {
  const tokens = formatTokens([totals.usage], formatShortCount);
  const facts = [
    plural(totals.count, "run"),
    totals.failed > 0 && `${formatCount(totals.failed)} failed`,
    tokens && tokens !== "?" && `${tokens} tokens`,
    formatTotalCost(totals).replace("?", "cost unknown"),
  ];
  return facts.filter(Boolean).join(" · ");
}

/**
 * Says why no run is shown.
 * @param {AboutFolders} about
 */
export function whyEmpty({ saved, folders }) {
  return saved
    ? "No run matches."
    : `No run has been saved in ${folders.join(", ")} yet. New ones appear by themselves.`;
}
