// Which model calls are turns of one conversation. A run may hold several at once, such as a guard's and an agent's.

/** @import { Conversations, Message } from "#run/messages.js" */
/** @import { ModelRow, Row, Trace } from "#run/trace.js" */

/**
 * @typedef {object} Turn A model call, with the little of it that tells its conversation.
 * @property {ModelRow} row
 * @property {string} instructions The start of its system prompt or, if it has none, of its first message.
 * @property {Set<string>} words The words of `instructions`.
 * @property {boolean} hasSystemPrompt
 * @property {string[]} latest The keys of the request's last messages.
 * @property {string | undefined} latestAnswer The key of the last earlier reply among them.
 * @property {string} reply The key of the reply.
 * @property {boolean} hasHistory Whether the request has earlier replies or results.
 * @property {number} number From 1.
 * @property {Turn} [comparable] The earlier call that is most like it. Usually that is the turn before.
 * @property {Turn} [previous]
 * @property {Turn} [next]
 */

/** How many model calls before a call are looked at, beside its caller's. */
const NEARBY_CALLS = 30;
const LATEST_MESSAGES = 24;
const INSTRUCTIONS_LENGTH = 600;
/** Two calls have the same instructions if they share this much of their words. */
const SAME_INSTRUCTIONS = 0.6;
const CALLERS_CALLS = 4;

/** The turns of a trace. They are worked out in order, and only as far as they are asked for. */
export class Turns {
  #modelCalls;
  #conversations;
  /** @type {Map<Row, Turn>} */
  #turns = new Map();
  /** The latest turns that didn't fail. @type {Turn[]} */
  #nearby = [];
  /** The same for each caller. @type {Map<Row, Turn[]>} */
  #latestOfCaller = new Map();

  /**
   * @param {Trace} trace
   * @param {Conversations} conversations
   */
  constructor(trace, conversations) {
    this.#modelCalls = trace.modelCalls;
    this.#conversations = conversations;
  }

  /**
   * Returns a model call's turn, linked to the turns before and after it.
   * @param {ModelRow} row
   */
  of(row) {
    const index = this.#modelCalls.indexOf(row);
    const sibling = this.#modelCalls.findIndex((other, at) => at > index && other.parent === row.parent);
    const stop = Math.max(index, sibling) + NEARBY_CALLS + 1;
    for (const other of this.#modelCalls.slice(this.#turns.size, stop)) this.#add(other);
    return /** @type {Turn} */ (this.#turns.get(row));
  }

  /**
   * Returns "turn 17", or "" for a call that is a conversation by itself.
   * @param {ModelRow} row
   */
  label(row) {
    const turn = this.of(row);
    return turn.previous || turn.next ? `turn ${turn.number}` : "";
  }

  /** @param {ModelRow} row */
  #add(row) {
    const turn = this.#read(row);
    const ofCaller = this.#latestOfCaller.get(row.parent) ?? [];
    const continued = this.#conversations.continuedOnServer(row);
    const known = continued && this.#turns.get(continued);
    const comparable = known ?? mostAlike(turn, [...ofCaller, ...this.#nearby]);
    turn.comparable = comparable;
    if (comparable && (known || follows(turn, comparable))) {
      turn.previous = comparable;
      turn.number = comparable.number + 1;
      // A request that failed and the one that repeats it are the same turn, and the later is the one to read.
      if (!comparable.next || comparable.next.row.status === "error") comparable.next = turn;
    }
    this.#turns.set(row, turn);
    if (row.status === "error") return;
    this.#nearby = [...this.#nearby, turn].slice(-NEARBY_CALLS);
    this.#latestOfCaller.set(row.parent, [...ofCaller, turn].slice(-CALLERS_CALLS));
  }

  /**
   * @param {ModelRow} row
   * @returns {Turn}
   */
  #read(row) {
    const conversations = this.#conversations;
    const system = conversations.system(row).text;
    const latest = conversations.sent(row, -LATEST_MESSAGES);
    const instructions = (system || (conversations.sent(row, 0, 1).at(0)?.text ?? "")).slice(0, INSTRUCTIONS_LENGTH);
    return {
      row,
      instructions,
      words: new Set(instructions.match(/\p{L}+/gu)),
      hasSystemPrompt: system !== "",
      latest: latest.map((message) => message.key),
      latestAnswer: latest.findLast((message) => message.role === "assistant")?.key,
      reply: conversations.reply(row).at(0)?.key ?? "",
      hasHistory: latest.some(isHistory),
      number: 1,
    };
  }
}

/** @param {Message} message */
function isHistory(message) {
  return message.role === "assistant" || message.role === "tool";
}

/**
 * Returns the candidate that a turn most likely continues or repeats, or undefined if none is like it.
 * @param {Turn} turn
 * @param {Turn[]} candidates Of two that are equally likely, the later is taken.
 */
function mostAlike(turn, candidates) {
  let best;
  let bestScore = 0;
  for (const other of candidates) {
    const isAlike = hasSameInstructions(turn, other);
    if (!isAlike && !sendsReplyOf(turn, other)) continue;
    // Each sign counts for more than all the later ones together.
    const signs = [
      isAlike,
      sendsReplyOf(turn, other),
      turn.latestAnswer === other.reply,
      other.row.parent.function === turn.row.parent.function,
      other.row.model.name === turn.row.model.name,
      other.instructions === turn.instructions,
      sendsQuestionOf(turn, other),
      other.row.parent === turn.row.parent,
    ];
    const score = signs.reduce((total, sign) => 2 * total + Number(sign), 0);
    if (score < bestScore) continue;
    best = other;
    bestScore = score;
  }
  return best;
}

/**
 * Tells whether a turn comes next in another's conversation, and doesn't start a similar one.
 * @param {Turn} turn
 * @param {Turn} other
 */
function follows(turn, other) {
  if (sendsReplyOf(turn, other)) return true;
  const wereAtOnce = other.row.end > turn.row.start;
  const startsAfresh = other.hasHistory && !turn.hasHistory;
  return !wereAtOnce && (other.row.parent === turn.row.parent || !startsAfresh);
}

/**
 * @param {Turn} turn
 * @param {Turn} other
 */
function hasSameInstructions(turn, other) {
  if (turn.hasSystemPrompt !== other.hasSystemPrompt) return false;
  if (turn.instructions === other.instructions) return true;
  const isSameCode = turn.row.parent.function === other.row.parent.function;
  // With no system prompt, a conversation's first message changes when old messages are dropped.
  if (!turn.hasSystemPrompt && isSameCode && sendsQuestionOf(turn, other)) return true;
  let shared = 0;
  for (const word of turn.words) shared += Number(other.words.has(word));
  return 2 * shared >= SAME_INSTRUCTIONS * (turn.words.size + other.words.size);
}

/**
 * @param {Turn} turn
 * @param {Turn} other
 */
function sendsReplyOf(turn, other) {
  return turn.latest.includes(other.reply);
}

/**
 * @param {Turn} turn
 * @param {Turn} other
 */
function sendsQuestionOf(turn, other) {
  return turn.latest.includes(other.latest.at(-1) ?? "");
}
