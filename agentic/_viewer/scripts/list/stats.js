// Writes the tokens and the cost of the overview's figures, with the marks that the list gives them.

import { formatShortCount } from "#shared/numbers.js";
import { formatTokens, formatUsageCost, usageNote } from "#shared/usage.js";

/** @import { Stats, Usage } from "#data.js" */

/**
 * Returns the usage of some figures, shared among `count` calls. It is null if no model was used.
 * @param {Stats} stats
 * @returns {Usage | null}
 */
function usageOf(stats, count = 1) {
  if (!stats.tokens && !stats.known_cost && stats.missing_tokens.length === 0) return null;
  return {
    ...stats,
    input_tokens: Math.round(stats.tokens / count),
    output_tokens: 0,
    cache_read_tokens: 0,
    cache_write_tokens: 0,
    reasoning_tokens: 0,
    cost: stats.cost === null ? null : stats.cost / count,
  };
}

/** @param {Stats} stats */
export function tokensOf(stats, count = 1) {
  return formatTokens([usageOf(stats, count)], formatShortCount);
}

/** @param {Stats} stats */
export function costOf(stats, count = 1) {
  return formatUsageCost([usageOf(stats, count)], stats.known_cost / count);
}

/**
 * Says why the tokens or the cost are not exact, or returns "" if they are.
 * @param {Stats} stats
 */
export function noteOf(stats) {
  return usageNote([usageOf(stats)]);
}

/**
 * Tells whether the cost is only a lower bound.
 * @param {Stats} stats
 */
export function lacksCost(stats) {
  return usageOf(stats)?.cost === null;
}

/** @param {number} rate From 0 to 1. */
export function formatRate(rate) {
  if (rate === 0) return "0%";
  return rate < 0.001 ? "<0.1%" : `${(rate * 100).toFixed(1)}%`;
}
