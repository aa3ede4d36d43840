// The overview's charts: a bar for the runs that started in each step of time.

import { costOf, formatRate, lacksCost, noteOf, tokensOf } from "#list/stats.js";
import { button, fill, make, withTooltip } from "#shared/dom.js";
import { formatCount, formatDollars, formatDuration, formatTime, plural } from "#shared/numbers.js";

/** @import { Bar, Overview } from "#data.js" */

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} className
 * @property {[whole: string, part: string]} legend
 * @property {(bar: Bar) => number} whole The bar's height.
 * @property {(bar: Bar) => number} part The height of its lower part, which has another colour.
 * @property {(value: number) => string} format Writes a height.
 * @property {(bar: Bar) => [main: string, detail: string]} describe
 */

const DAY = 86400;
const MINUTE = 60;

/** @type {Chart[]} */
const CHARTS = [
  {
    title: "Runs",
    className: "of-runs",
    legend: ["all", "failed"],
    whole: (bar) => bar.calls,
    part: (bar) => bar.errors,
    format: formatCount,
    describe: (bar) => [formatCount(bar.calls), `${formatCount(bar.errors)} failed · ${formatRate(bar.error_rate)}`],
  },
  {
    title: "Errors",
    className: "of-errors",
    legend: ["", ""],
    whole: (bar) => bar.all_errors,
    part: () => 0,
    format: formatCount,
    describe: (bar) => [formatCount(bar.all_errors), "caught and retried ones included"],
  },
  {
    title: "Time of a run",
    className: "of-time",
    legend: ["p95", "median"],
    whole: (bar) => bar.p95_ms ?? 0,
    part: (bar) => bar.median_ms ?? 0,
    format: formatDuration,
    describe: ({ median_ms, p95_ms }) => {
      if (median_ms === null || p95_ms === null) return ["–", ""];
      return [formatDuration(median_ms), `median · p95 ${formatDuration(p95_ms)}`];
    },
  },
  {
    title: "Cost",
    className: "of-cost",
    legend: ["", ""],
    whole: (bar) => bar.known_cost,
    part: () => 0,
    format: formatDollars,
    describe: (bar) => [costOf(bar).replace("?", "unknown") || "–", tokensOf(bar) && `${tokensOf(bar)} tokens`],
  },
];

/**
 * @param {Overview} overview
 * @param {(start: number, end: number, hasErrors: boolean) => void} onChoose Lists the runs of a bar.
 */
export function charts(overview, onChoose) {
  return CHARTS.map((chart) => chartCard(chart, overview, onChoose));
}

/**
 * Makes one chart. Its headline is about all the runs, or about the bar that the reader points at.
 * @param {Chart} chart
 * @param {Overview} overview
 * @param {(start: number, end: number, hasErrors: boolean) => void} onChoose
 */
function chartCard(chart, { all, totals, bars, step }, onChoose) {
  const headline = make("p", "headline");
  /** @type {(bar: Bar, period: string) => void} */
  const describe = (bar, period) => {
    const [main, detail] = chart.describe(bar);
    fill(headline, make("b", "", main), make("span", "", detail));
    fill(when, period);
  };
  const when = make("span", "when");
  const describeAll = () => describe({ ...all, start: 0, all_errors: totals.errors }, "");
  describeAll();
  if (chart.className === "of-cost") withTooltip(headline, noteOf(all));

  const top = Math.max(...bars.map(chart.whole));
  const columns = bars.map((bar) => {
    const period = `${formatTick(bar.start, step)}, ${formatStep(step)}`;
    const fills = [filled("whole", chart.whole(bar), top), filled("part", chart.part(bar), top)];
    const column = button("bar", fills, () => onChoose(bar.start, bar.start + step, chart.className === "of-errors"));
    column.ariaLabel = `${period}: ${chart.describe(bar).join(" ")}`;
    column.disabled = bar.calls === 0;
    column.classList.toggle("is-partial", chart.className === "of-cost" && lacksCost(bar));
    column.onpointerenter = () => describe(bar, period);
    column.onfocus = () => describe(bar, period);
    column.onblur = describeAll;
    return column;
  });
  const plot = make("div", "plot", make("span", "top", top > 0 && chart.format(top)), columns);
  plot.onpointerleave = describeAll;

  const [whole, part] = chart.legend;
  const isPartial = chart.className === "of-cost" && bars.some(lacksCost);
  const legend = [
    whole && make("span", "key whole", whole),
    part && make("span", "key part", part),
    isPartial && make("span", "key is-partial", "at least"),
  ];
  const ticks = [0, Math.floor(bars.length / 2), bars.length - 1].map((index) => formatTick(bars[index].start, step));
  const axis = ticks.map((tick) => make("span", "", tick));
  const caption = make("figcaption", "", make("h2", "", chart.title), when, legend);
  return make("figure", `chart ${chart.className}`, caption, headline, plot, make("div", "axis", axis));
}

/**
 * @param {string} className
 * @param {number} value
 * @param {number} top The value that fills the whole height.
 */
function filled(className, value, top) {
  if (value <= 0) return undefined;
  const element = make("span", className);
  element.style.height = `${(value / top) * 100}%`;
  return element;
}

/**
 * Writes the start of a bar, as exactly as the step needs.
 * @param {number} seconds
 * @param {number} step
 */
function formatTick(seconds, step) {
  const [day, time] = formatTime(seconds).split(" ");
  if (step >= DAY) return day;
  return step < MINUTE ? time : `${day.slice("2025-".length)} ${time.slice(0, "09:05".length)}`;
}

/** @param {number} step */
function formatStep(step) {
  if (step >= DAY) return plural(step / DAY, "day");
  if (step >= 60 * MINUTE) return plural(step / (60 * MINUTE), "hour");
  return step >= MINUTE ? plural(step / MINUTE, "minute") : plural(step, "second");
}
