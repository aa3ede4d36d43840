// Expands the values that part_table.py has packed, in which whatever repeats is there only once.

import { itemsOf, toOneLine } from "#shared/json.js";
import { sum } from "#shared/numbers.js";

/** @import { Value, ValuePart } from "#data.js" */

/** @typedef {{ part: number, start: number, stop: number }} PartRange A range of a part's items. */
/** @typedef {PartRange | { items: Value[] }} Slice Some items of a part: by reference, or the items themselves. */

const MAX_EXPANDED_SIZE = 128 << 20;
/** What following one reference counts as, so that references to nothing use up the budget too. */
const REFERENCE_SIZE = 64;
const TOO_LARGE = JSON.stringify("…[this value expands to more than 128 MiB]");

/** Bounds the work of expanding one value. A file is outside data, and its references may multiply without end. */
class Budget {
  #remaining = MAX_EXPANDED_SIZE;

  /** @param {number} size */
  spend(size) {
    this.#remaining -= size;
    if (this.#remaining < 0) throw new RangeError("too large");
  }
}

/** The values of one trace. */
export class Values {
  #parts;

  /** @param {ValuePart[]} parts */
  constructor(parts) {
    this.#parts = parts;
  }

  /**
   * Returns a value's JSON, or a placeholder if that is too large.
   * @param {Value | undefined} value
   */
  json(value) {
    if (value === undefined || typeof value === "string") return value;
    return withinBudget((budget) => this.#expand(value, budget)) ?? TOO_LARGE;
  }

  /**
   * Returns the JSON of each item of a list, or of a range of them. A negative `start` counts from the end.
   * @param {Value | undefined} value
   */
  items(value, start = 0, stop = Infinity) {
    const isListPart = typeof value === "number" && this.#parts[value].kind === "[";
    if (!isListPart) return itemsOf(this.json(value)).slice(start, stop);
    const count = sum(this.#parts[value].pieces.map((piece) => piece.count));
    const range = { part: value, start: start < 0 ? Math.max(count + start, 0) : start, stop };
    return withinBudget((budget) => this.#expandItems(range, budget)) ?? [TOO_LARGE];
  }

  /**
   * Makes a function that tells whether any text in a value passes a test. Shared items are tested once.
   * @param {(text: string) => boolean} test
   */
  matcher(test) {
    /** The result for each range that has been tested. @type {Map<string, boolean>} */
    const results = new Map();

    /** @type {(value: Value | undefined) => boolean} */
    const valueMatches = (value) => {
      if (value === undefined) return false;
      if (typeof value === "string") return test(toOneLine(value));
      if (typeof value === "number") return rangeMatches(wholePart(value));
      return value.some(([name, member]) => test(name) || valueMatches(member));
    };

    /** @type {(line: Value) => boolean} */
    const lineMatches = (line) => typeof line === "string" && test(line);

    /** @type {(range: PartRange) => boolean} */
    const rangeMatches = (range) => {
      const key = `${range.part} ${range.start} ${range.stop}`;
      const known = results.get(key);
      if (known !== undefined) return known;
      results.set(key, false); // ends a cycle of references
      const itemMatches = this.#parts[range.part].kind === '"' ? lineMatches : valueMatches;
      for (const slice of this.#slices(range)) {
        const isMatch = "items" in slice ? slice.items.some(itemMatches) : rangeMatches(slice);
        if (isMatch) {
          results.set(key, true);
          return true;
        }
      }
      return false;
    };

    return valueMatches;
  }

  /**
   * @param {Value} value
   * @param {Budget} budget
   * @returns {string}
   */
  #expand(value, budget) {
    if (typeof value === "string") return value;
    if (Array.isArray(value)) {
      const members = value.map(([name, member]) => `${JSON.stringify(name)}:${this.#expand(member, budget)}`);
      return `{${members.join(",")}}`;
    }
    const items = this.#expandItems(wholePart(value), budget);
    const { kind } = this.#parts[value];
    if (kind === '"') return JSON.stringify(items.join("\n"));
    if (kind === "[") return `[${items.join(",")}]`;
    return items.at(0) ?? "{}"; // an object is its part's only item
  }

  /**
   * Returns the items in a range. It uses a stack, as a long conversation makes a long chain of references.
   * @param {PartRange} range
   * @param {Budget} budget
   */
  #expandItems(range, budget) {
    const expanded = [];
    /** @type {Slice[]} */
    const stack = [range];
    for (let slice = stack.pop(); slice; slice = stack.pop()) {
      budget.spend(REFERENCE_SIZE);
      if ("items" in slice) {
        for (const item of slice.items) {
          const json = this.#expand(item, budget);
          budget.spend(json.length + 1);
          expanded.push(json);
        }
      } else {
        for (const inner of this.#slices(slice).reverse()) stack.push(inner);
      }
    }
    return expanded;
  }

  /**
   * Returns the pieces of a part that overlap a range, each cut to that range.
   * @param {PartRange} range
   */
  #slices(range) {
    /** @type {Slice[]} */
    const slices = [];
    let position = 0;
    for (const piece of this.#parts[range.part].pieces) {
      const start = Math.max(range.start - position, 0);
      const stop = Math.min(range.stop - position, piece.count);
      position += piece.count;
      if (start >= stop) continue;
      if ("items" in piece) slices.push({ items: piece.items.slice(start, stop) });
      else slices.push({ part: piece.source, start: piece.start + start, stop: piece.start + stop });
    }
    return slices;
  }
}

/**
 * @param {number} part
 * @returns {PartRange}
 */
function wholePart(part) {
  return { part, start: 0, stop: Infinity };
}

/**
 * Returns the result of some work, or undefined if it uses up a new budget.
 * @template T
 * @param {(budget: Budget) => T} work
 */
function withinBudget(work) {
  try {
    return work(new Budget());
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}
