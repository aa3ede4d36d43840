// Writes tokens and costs, with marks and notes for what is missing or estimated.

import { formatDollars, sum } from "#shared/numbers.js";

/** @import { Usage } from "#data.js" */
/** @typedef {Usage | null | undefined} MaybeUsage */

/** @param {MaybeUsage} usage */
export function totalTokens(usage) {
  return usage ? usage.input_tokens + usage.output_tokens : 0;
}

/**
 * Writes the sum of the tokens, with "≥" if a call's are missing, or "?" if all are. It is "" if there are none.
 * @param {MaybeUsage[]} usages
 * @param {(count: number) => string} format
 */
export function formatTokens(usages, format) {
  const tokens = sum(usages.map(totalTokens));
  const isPartial = usages.some((usage) => usage?.missing_tokens?.length);
  if (tokens === 0) return isPartial ? "?" : "";
  return isPartial ? `≥${format(tokens)}` : format(tokens);
}

/**
 * Writes the sum of the costs: "$1.50", "~$1.50" for an estimate, and "≥$1.50" or "?" if a part is unknown.
 * It is "" if no model was used.
 * @param {MaybeUsage[]} usages
 * @param {number} knownCost The sum of the costs that are known.
 */
export function formatUsageCost(usages, knownCost) {
  const used = usages.filter(Boolean);
  if (used.length === 0) return "";
  const mark = used.some((usage) => usage?.is_estimate) ? "~" : "";
  const costs = used.map((usage) => usage?.cost);
  if (costs.every((cost) => typeof cost === "number")) return mark + formatDollars(sum(costs));
  return knownCost ? `≥${mark}${formatDollars(knownCost)}` : "?";
}

/**
 * Returns the number by which a cost is ranked. A cost that is wholly unknown may be any, and so ranks highest.
 * @param {MaybeUsage} usage
 */
export function costRank(usage) {
  if (!usage) return 0;
  return usage.known_cost || (typeof usage.cost === "number" ? usage.cost : Number.MAX_VALUE);
}

/**
 * Says why a sum is not exact, or returns "" if it is.
 * @param {MaybeUsage[]} usages
 */
export function usageNote(usages) {
  const uncounted = [...new Set(usages.flatMap((usage) => usage?.missing_tokens ?? []))];
  const unpriced = [...new Set(usages.flatMap((usage) => usage?.missing_prices ?? []))];
  const sentences = [
    uncounted.length > 0 && `Token counts are missing for ${uncounted.join(", ")}.`,
    unpriced.length > 0 && `No price is known for ${unpriced.join(", ")}.`,
    usages.some((usage) => usage?.is_estimate) && "A cost with ~ is an estimate.",
  ];
  return sentences.filter(Boolean).join(" ");
}
