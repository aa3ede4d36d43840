// Puts together the values that values.py has sent, in which what repeats is there only once.
// A value is JSON text, the number of a part, or a list of an object's members. A part is a long list, text or
// object. Each of its pieces has items of its own, or stands for a range of another part's.

const MAX_EXPANDED = 128 << 20;
const STEP_COST = 64;

class Values {
  constructor(parts) {
    this.parts = parts;
  }

  /** A value's JSON. A file is data from outside, so the work is bounded. */
  json(value) {
    if (value === undefined || typeof value === "string") return value;
    return this.#bounded(
      (budget) => this.#json(value, budget),
      (problem) => problem,
    );
  }

  /** The JSON of each item of a list. */
  items(value) {
    if (this.parts[value]?.kind !== "[" || typeof value !== "number") return itemsOf(this.json(value));
    return this.#bounded(
      (budget) => this.#items(value, budget),
      (problem) => [problem],
    );
  }

  /** Makes a function that tells whether a value has a text that passes `test`. It looks at what repeats once. */
  finder(test) {
    const known = new Map();
    const inValue = (value) => {
      if (value === undefined) return false;
      if (typeof value === "string") return test(flattened(value));
      if (typeof value === "number") return inRange(value, 0, Infinity);
      return value.some(([name, member]) => test(name) || inValue(member));
    };
    const inRange = (number, start, stop) => {
      const key = `${number} ${start} ${stop}`;
      if (known.has(key)) return known.get(key);
      known.set(key, false);
      const inItem = this.parts[number].kind === '"' ? test : inValue;
      for (const piece of this.#pieces(number, start, stop)) {
        if (piece.items ? piece.items.some(inItem) : inRange(piece.source, piece.start, piece.stop)) {
          known.set(key, true);
          return true;
        }
      }
      return false;
    };
    return inValue;
  }

  #bounded(work, instead) {
    try {
      return work({ left: MAX_EXPANDED });
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      return instead(JSON.stringify("…[this value expands to more than 128 MiB]"));
    }
  }

  #json(value, budget) {
    if (typeof value === "string") return value;
    if (typeof value !== "number") {
      return `{${value.map(([name, member]) => `${JSON.stringify(name)}:${this.#json(member, budget)}`)}}`;
    }
    const items = this.#items(value, budget);
    const { kind } = this.parts[value];
    if (kind === '"') return JSON.stringify(items.join("\n"));
    return kind === "[" ? `[${items}]` : (items[0] ?? "{}");
  }

  #items(number, budget) {
    const found = [];
    const pending = [{ source: number, start: 0, stop: Infinity }];
    const spend = (size) => {
      budget.left -= size;
      if (budget.left < 0) throw new RangeError("too large");
    };
    while (pending.length) {
      const piece = pending.pop();
      spend(STEP_COST);
      if (!piece.items) {
        for (const inner of this.#pieces(piece.source, piece.start, piece.stop).reverse()) pending.push(inner);
        continue;
      }
      for (const item of piece.items) {
        found.push(this.#json(item, budget));
        spend(found.at(-1).length + 1);
      }
    }
    return found;
  }

  /** The pieces that make up a range of a part, cut to that range. */
  #pieces(number, start, stop) {
    const pieces = [];
    let position = 0;
    for (const piece of this.parts[number].pieces) {
      const first = Math.max(start - position, 0);
      const last = Math.min(stop - position, piece.count);
      position += piece.count;
      if (first >= last) continue;
      if (piece.items) pieces.push({ items: piece.items.slice(first, last) });
      else pieces.push({ source: piece.source, start: piece.start + first, stop: piece.start + last });
    }
    return pieces;
  }
}
