// The overview: its request, the choice of what to compare, and the drawing of its charts and tables.

import { charts } from "#list/charts.js";
import { fromLocalTime, periodParameters, toLocalTime } from "#list/filters.js";
import { statsTable } from "#list/stats-table.js";
import { drawSummary, formatTotals, whyEmpty } from "#list/summary.js";
import { byId, fill, find, findAll, make } from "#shared/dom.js";
import { formatTime } from "#shared/numbers.js";
import { request } from "#shared/server.js";

/** @import { Overview, Side } from "#data.js" */
/** @import { Filters } from "#list/filters.js" */
/** @import { Order } from "#list/stats-table.js" */

/** What stands before a label's name in the value of its option. */
const LABEL_PREFIX = "label:";

export class OverviewView {
  #compare = find("#compare", HTMLSelectElement);
  #split = find("#split", HTMLInputElement);
  #valueA = find("#value-a", HTMLSelectElement);
  #valueB = find("#value-b", HTMLSelectElement);
  #filters;
  /** The number of the latest request. The response to an earlier one is dropped. */
  #latestRequest = 0;
  /** The order that the reader has given a table, by its title. @type {Map<string, Order>} */
  #orders = new Map();
  /** The JSON of what each element was last drawn from. @type {Map<Element, string>} */
  #drawn = new Map();

  /** @param {Filters} filters */
  constructor(filters) {
    this.#filters = filters;
    this.#compare.onchange = () => {
      const { value } = this.#compare;
      const label = value.startsWith(LABEL_PREFIX) ? value.slice(LABEL_PREFIX.length) : "";
      filters.change({ compare: label ? "label" : value, label, a: "", b: "", split: "" });
    };
    this.#split.onchange = () => filters.change({ split: fromLocalTime(this.#split.value) });
    const takeValues = () => filters.change({ a: this.#valueA.value, b: this.#valueB.value });
    this.#valueA.onchange = takeValues;
    this.#valueB.onchange = takeValues;
  }

  /** Requests the overview, and draws what has changed. */
  async load() {
    this.#latestRequest += 1;
    const thisRequest = this.#latestRequest;
    const address = location.search;
    const utcOffset = -new Date().getTimezoneOffset() * 60;
    const overview = await request("overview", { ...this.#filters.query, utc_offset: String(utcOffset) });
    if (thisRequest !== this.#latestRequest || address !== location.search) return;

    const isEmpty = overview.totals.count === 0;
    drawSummary(formatTotals(overview.totals), overview);
    fill(byId("overview-empty"), whyEmpty(overview)).hidden = !isEmpty;
    byId("overview-content").hidden = isEmpty;
    this.#redraw(byId("charts"), [overview.bars, overview.all], () =>
      charts(overview, (start, end, hasErrors) => {
        const status = hasErrors ? "errors" : (this.#filters.parameters.status ?? "");
        this.#filters.go({ ...periodParameters(start, end), status, view: "", text: "" });
      }),
    );
    this.#drawComparison(overview);
    this.#drawTables(overview);
  }

  /**
   * Fills an element, unless it shows this state already. The focus stays on the button in the same place.
   * @param {HTMLElement} element
   * @param {unknown} state
   * @param {() => HTMLElement[]} makeContent
   */
  #redraw(element, state, makeContent) {
    const json = JSON.stringify(state);
    if (this.#drawn.get(element) === json) return;
    this.#drawn.set(element, json);
    const buttons = () => findAll(`#${element.id} button`);
    const focused = buttons().findIndex((each) => each.matches(":focus"));
    const scrolled = [...element.children].map((child) => child.scrollLeft);
    fill(element, makeContent());
    for (const [index, child] of [...element.children].entries()) child.scrollLeft = scrolled[index] ?? 0;
    buttons()[focused]?.focus({ preventScroll: true });
  }

  /** @param {Overview} overview */
  #drawComparison({ labels, values, sides }) {
    const { compare = "", label = "", since, start } = this.#filters.query;
    const names = label && !labels.includes(label) ? [...labels, label] : labels;
    const periodTitle = since || start ? "Compare with the period before" : "Compare the first half with the second";
    const choices = [
      ["", "No comparison"],
      ["previous", periodTitle],
      ["split", "Compare before and after a time"],
      ...names.map((name) => [LABEL_PREFIX + name, `Compare by ${name}`]),
    ];
    this.#setOptions(this.#compare, choices, compare === "label" ? LABEL_PREFIX + label : compare);

    this.#split.hidden = compare !== "split";
    if (document.activeElement !== this.#split) this.#split.value = toLocalTime(String(sides[0].end ?? ""));
    byId("values").hidden = compare !== "label";
    const valueChoices = values.map((value) => [value, value]);
    this.#setOptions(this.#valueA, valueChoices, sides[0].value ?? "");
    this.#setOptions(this.#valueB, valueChoices, sides.at(-1)?.value ?? "");
    const isByPeriod = compare === "previous" || compare === "split";
    fill(byId("sides"), isByPeriod && sides.map(formatPeriod).join("  →  "));
  }

  /**
   * @param {HTMLSelectElement} select
   * @param {string[][]} choices The value and the title of each.
   * @param {string} chosen
   */
  #setOptions(select, choices, chosen) {
    this.#redraw(select, [choices, chosen], () =>
      choices.map(([value, title]) => {
        const option = make("option", "", title);
        option.value = value;
        return option;
      }),
    );
    if (select.value !== chosen) select.value = chosen;
  }

  /** @param {Overview} overview */
  #drawTables(overview) {
    const tables = /** @type {const} */ ([
      ["Runs", "run", overview.runs],
      ["By function", "call", overview.functions],
      ["By model", "call", overview.models],
    ]).filter(([, , rows]) => rows.length > 0);
    byId("tables").classList.toggle("is-comparison", overview.sides.length > 1);
    this.#redraw(byId("tables"), [tables, [...this.#orders]], () =>
      tables.map(([title, unit, rows]) =>
        statsTable(title, unit, rows, this.#orders.get(title), (order) => {
          this.#orders.set(title, order);
          this.#drawTables(overview);
        }),
      ),
    );
  }
}

/** @param {Side} side */
function formatPeriod({ start, end }) {
  if (start === null) return end === null ? "any time" : `before ${formatTime(end)}`;
  return end === null ? `since ${formatTime(start)}` : `${formatTime(start)} to ${formatTime(end)}`;
}
