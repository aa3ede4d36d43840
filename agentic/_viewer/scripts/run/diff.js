// The differences between two lists, such as the messages of two requests or the lines of two prompts.

import { make } from "#shared/dom.js";

/** @import { Content } from "#shared/dom.js" */

/**
 * @template T
 * @typedef {{ change: "same" | "removed" | "added", items: T[] }} Hunk Neighbouring items with the same change.
 */

const LONG_LINE_LENGTH = 400;
const SENTENCE_END = /(?<=[.!?] |。)/;
/** A word, a Chinese character or any other sign, with the white space after it. */
const WORD = /(?:\p{Script=Han}|[\p{L}\p{N}_]+|\S)\s*|\s+/gu;
const MAX_COMPARED_LENGTH = 20_000;
/** Texts that share less than this are different texts, and no word of them is marked. */
const MIN_SHARED = 0.4;

/**
 * Compares two lists in one pass. Where they differ, it goes on from whichever item comes back sooner.
 * @template T
 * @param {T[]} before
 * @param {T[]} after
 * @param {(item: T) => string} keyOf Equal for items that count as the same.
 */
export function diff(before, after, keyOf) {
  const oldKeys = before.map(keyOf);
  const newKeys = after.map(keyOf);
  const oldPositions = new KeyPositions(oldKeys);
  const newPositions = new KeyPositions(newKeys);
  /** @type {Hunk<T>[]} */
  const hunks = [];

  /** @type {(change: Hunk<T>["change"], item: T) => void} */
  const add = (change, item) => {
    const last = hunks.at(-1);
    if (last?.change === change) last.items.push(item);
    else hunks.push({ change, items: [item] });
  };

  let oldIndex = 0;
  let newIndex = 0;
  while (oldIndex < before.length && newIndex < after.length) {
    if (oldKeys[oldIndex] === newKeys[newIndex]) {
      add("same", after[newIndex]);
      oldIndex += 1;
      newIndex += 1;
      continue;
    }
    const removalsNeeded = oldPositions.distanceTo(newKeys[newIndex], oldIndex);
    const additionsNeeded = newPositions.distanceTo(oldKeys[oldIndex], newIndex);
    if (removalsNeeded <= additionsNeeded) {
      add("removed", before[oldIndex]);
      oldIndex += 1;
    } else {
      add("added", after[newIndex]);
      newIndex += 1;
    }
  }
  for (const item of before.slice(oldIndex)) add("removed", item);
  for (const item of after.slice(newIndex)) add("added", item);
  return hunks;
}

/** Where each key is in a list, for a reader that only moves forwards. */
class KeyPositions {
  /** Each key's positions, last first. */
  #positions;

  /** @param {string[]} keys */
  constructor(keys) {
    const backwards = [...keys.keys()].reverse();
    this.#positions = Map.groupBy(backwards, (position) => keys[position]);
  }

  /**
   * Returns how far ahead of a position a key next comes, or Infinity.
   * @param {string} key
   * @param {number} position No less than in any earlier call.
   */
  distanceTo(key, position) {
    const ahead = this.#positions.get(key) ?? [];
    const next = () => ahead.at(-1) ?? Infinity;
    while (next() < position) ahead.pop();
    return next() - position;
  }
}

/**
 * Splits a text into lines for comparing. A very long line is split into sentences.
 * @param {string} text
 */
export function splitLines(text) {
  return text.split("\n").flatMap((line) => (line.length > LONG_LINE_LENGTH ? line.split(SENTENCE_END) : line));
}

/**
 * Compares two texts word by word. Returns undefined if they are too long, or have too little in common.
 * @param {string} before
 * @param {string} after
 */
export function wordChanges(before, after) {
  const length = before.length + after.length;
  if (length > 2 * MAX_COMPARED_LENGTH) return undefined;
  const oldWords = before.match(WORD) ?? [];
  const newWords = after.match(WORD) ?? [];
  const hunks = diff([...oldWords], [...newWords], (word) => word.trimEnd());
  const shared = hunks.flatMap((hunk) => (hunk.change === "same" ? hunk.items : [])).join("");
  return 2 * shared.length >= MIN_SHARED * length ? hunks : undefined;
}

/**
 * Returns two texts, each with the words marked that the other lacks.
 * @param {string} before
 * @param {string} after
 * @returns {{ removed: Content, added: Content }}
 */
export function markWords(before, after) {
  const hunks = wordChanges(before, after);
  if (!hunks) return { removed: before, added: after };
  return { removed: marked(before, hunks, "added"), added: marked(after, hunks, "removed") };
}

/**
 * @param {string} text One of the two texts.
 * @param {Hunk<string>[]} hunks
 * @param {"added" | "removed"} ofOther The change of the hunks that only the other text has.
 */
function marked(text, hunks, ofOther) {
  const words = [...(text.match(WORD) ?? [])];
  const own = hunks.filter((hunk) => hunk.change !== ofOther);
  return own.map(({ change, items }) => {
    const stretch = words.splice(0, items.length).join("");
    const trimmed = stretch.trimEnd();
    return change === "same" ? stretch : [make("span", "word", trimmed), stretch.slice(trimmed.length)];
  });
}
