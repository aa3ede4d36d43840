// The overview's tables by function and by model. In a comparison, each cell has both sides and the change.

import { costOf, formatRate, lacksCost, noteOf, tokensOf } from "#list/stats.js";
import { button, make, withTooltip } from "#shared/dom.js";
import { formatCount, formatDuration } from "#shared/numbers.js";

/** @import { Stats, StatsRow } from "#data.js" */

/**
 * @typedef {object} Column
 * @property {string} title "call" in it stands for what the table counts.
 * @property {(stats: Stats) => number} value
 * @property {(stats: Stats) => string} format
 * @property {(stats: Stats) => boolean} [isBound] Whether the value is only a lower bound.
 * @property {boolean} [isSum] Whether it grows with the number of runs, so that more is not worse.
 * @property {boolean} [isRate] Whether a change is written in percentage points.
 */

/** @typedef {{ column: number, isAscending: boolean }} Order */

/** Changes below these are not coloured. */
const NOTABLE_CHANGE = 0.1;
const NOTABLE_POINTS = 0.01;

/** @param {Stats} stats */
const callsOf = (stats) => Math.max(stats.calls, 1);
/** @param {Stats} stats */
const lacksTokens = (stats) => stats.missing_tokens.length > 0;
/** @param {number | null} ms */
const formatMaybe = (ms) => (ms === null ? "" : formatDuration(ms));

/** @type {Column[]} */
const COLUMNS = [
  { title: "calls", value: (stats) => stats.calls, format: (stats) => formatCount(stats.calls), isSum: true },
  {
    title: "failed",
    value: (stats) => stats.error_rate,
    format: (stats) => formatRate(stats.error_rate),
    isRate: true,
  },
  { title: "median", value: (stats) => stats.median_ms ?? 0, format: (stats) => formatMaybe(stats.median_ms) },
  { title: "p95", value: (stats) => stats.p95_ms ?? 0, format: (stats) => formatMaybe(stats.p95_ms) },
  {
    title: "tokens per call",
    value: (stats) => stats.tokens / callsOf(stats),
    format: (stats) => tokensOf(stats, callsOf(stats)),
    isBound: lacksTokens,
  },
  {
    title: "cost per call",
    value: (stats) => stats.known_cost / callsOf(stats),
    format: (stats) => costOf(stats, callsOf(stats)),
    isBound: lacksCost,
  },
  { title: "cost", value: (stats) => stats.known_cost, format: costOf, isBound: lacksCost, isSum: true },
];

/**
 * @param {string} title
 * @param {"run" | "call"} unit What a row counts.
 * @param {StatsRow[]} rows
 * @param {Order | undefined} order
 * @param {(order: Order) => void} onSort
 */
export function statsTable(title, unit, rows, order, onSort) {
  const headings = COLUMNS.map((column, index) => {
    const isSorted = order?.column === index;
    const sort = () => onSort({ column: index, isAscending: isSorted && !order.isAscending });
    const heading = make("th", "numeric", button("", column.title.replace("call", unit), sort));
    if (isSorted) heading.ariaSort = order.isAscending ? "ascending" : "descending";
    return heading;
  });
  const body = sorted(rows, order).map((row) => {
    const cells = COLUMNS.map((column) => cell(column, row.sides));
    return make("tr", "", withTooltip(make("td", "name", row.name), row.name), cells);
  });
  const head = make("thead", "", make("tr", "", make("th", "name", title), headings));
  const table = make("table", "", head, make("tbody", "", body));
  table.ariaLabel = title;
  return make("div", "stats", table);
}

/**
 * Sorts by the last side. A cost that is wholly unknown may be any, and so ranks highest.
 * @param {StatsRow[]} rows
 * @param {Order | undefined} order
 */
function sorted(rows, order) {
  if (!order) return rows;
  const column = COLUMNS[order.column];
  /** @param {StatsRow} row */
  const rank = (row) => {
    const stats = row.sides.at(-1);
    if (!stats) return -1;
    return column.isBound?.(stats) && !column.value(stats) ? Number.MAX_VALUE : column.value(stats);
  };
  return rows.toSorted((a, b) => (order.isAscending ? rank(a) - rank(b) : rank(b) - rank(a)));
}

/**
 * @param {Column} column
 * @param {(Stats | null)[]} sides
 */
function cell(column, sides) {
  const texts = sides.map((stats) => (stats ? column.format(stats) : ""));
  const element = make("td", "numeric");
  if (column.isBound)
    withTooltip(element, [...new Set(sides.map((stats) => (stats ? noteOf(stats) : "")))].join(" ").trim());
  if (sides.length === 1 || !texts.some(Boolean)) {
    element.append(make("span", "now", texts[0]));
    return element;
  }
  const [before, after] = sides;
  const both = [make("span", "before", texts[0] || "–"), " → ", make("span", "now", texts[1] || "–")];
  element.append(make("div", "", both), make("div", "change", before && after && change(column, before, after)));
  return element;
}

/**
 * Makes the label of a change. There is none between figures that are only lower bounds, or that read the same.
 * @param {Column} column
 * @param {Stats} before
 * @param {Stats} after
 */
function change(column, before, after) {
  if (!before.calls || !after.calls || column.isBound?.(before) || column.isBound?.(after)) return undefined;
  if (column.format(before) === column.format(after)) return undefined;
  const from = column.value(before);
  const difference = column.value(after) - from;
  if (!difference || (!from && !column.isRate)) return undefined;
  const size = Math.abs(column.isRate ? difference : difference / from);
  const amount = column.isRate ? `${(size * 100).toFixed(1)} points` : `${formatCount(Math.round(size * 100))}%`;
  const isNotable = !column.isSum && size >= (column.isRate ? NOTABLE_POINTS : NOTABLE_CHANGE);
  const tone = difference > 0 ? "worse" : "better";
  return make("span", isNotable ? tone : "", `${difference > 0 ? "+" : "−"}${amount}`);
}
