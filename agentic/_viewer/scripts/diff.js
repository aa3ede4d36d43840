// What differs between two lists, such as the messages of two requests or the lines of two prompts.

const LONG_LINE = 400;

/**
 * Stretches of `{ change, items }` in order, where `change` is "same", "removed" or "added".
 * It takes one pass: where the lists differ, it goes on from whichever item comes back sooner.
 */
function differences(before, after, keyOf = (item) => item) {
  const [oldKeys, newKeys] = [before.map(keyOf), after.map(keyOf)];
  const [inOld, inNew] = [distances(oldKeys), distances(newKeys)];
  const stretches = [];
  const add = (change, item) => {
    if (stretches.at(-1)?.change !== change) stretches.push({ change, items: [] });
    stretches.at(-1).items.push(item);
  };
  let [old, now] = [0, 0];
  while (old < before.length && now < after.length) {
    if (oldKeys[old] === newKeys[now]) {
      add("same", after[now++]);
      old += 1;
      continue;
    }
    const [toRemove, toAdd] = [inOld(newKeys[now], old), inNew(oldKeys[old], now)];
    if (toAdd === Infinity || toRemove <= toAdd) add("removed", before[old++]);
    else add("added", after[now++]);
  }
  before.slice(old).forEach((item) => add("removed", item));
  after.slice(now).forEach((item) => add("added", item));
  return stretches;
}

/** Makes a function that tells how far ahead of a position a key next comes. Positions may only grow. */
function distances(keys) {
  const places = new Map();
  for (let at = keys.length - 1; at >= 0; at -= 1) {
    if (!places.has(keys[at])) places.set(keys[at], []);
    places.get(keys[at]).push(at);
  }
  return (key, position) => {
    const ahead = places.get(key) ?? [];
    while (ahead.at(-1) < position) ahead.pop();
    return (ahead.at(-1) ?? Infinity) - position;
  };
}

/** The lines of a text, for comparing. A very long one is taken a sentence at a time. */
function linesOf(text) {
  return text.split("\n").flatMap((line) => (line.length > LONG_LINE ? line.split(/(?<=[.!?] |。)/) : line));
}
