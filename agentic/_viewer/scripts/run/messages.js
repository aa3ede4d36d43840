// A model call's request and reply as messages, and how they relate to other calls of the trace.

import { parsePart } from "#run/parts.js";
import { Turns } from "#run/turns.js";
import { isObject, itemsOf, membersOf, textOf, toOneLine } from "#shared/json.js";

/** @import { Value } from "#data.js" */
/** @import { MessagePart } from "#run/parts.js" */
/** @import { ModelRow, Row, Trace } from "#run/trace.js" */
/** @import { Search } from "#shared/search.js" */

/** How many model calls after a call are looked at for the same conversation. */
const NEARBY_CALLS = 30;
/** The settings by which a request goes on from a reply that the server has kept. */
export const CONTINUATION_SETTINGS = ["previous_response_id", "previous_interaction_id"];

export class Message {
  /**
   * @param {string} role
   * @param {MessagePart[]} parts
   * @param {string} [extra] The provider's own fields, as JSON.
   */
  constructor(role, parts, extra) {
    this.role = role;
    this.parts = parts;
    /** The name of the person or the agent who speaks, or "". */
    this.speaker = textOf(membersOf(extra).get("name"));
    /** What it says. The provider's own fields are left out, because a cache marker moves from turn to turn. */
    this.text = parts.map(partText).join("\n");
    /** Equal for two messages that say the same. */
    this.key = `${role}\n${this.speaker}\n${this.text}`;
    /** The provider's own fields, of the message and of its parts. */
    this.extras = [extra, ...parts.map((part) => part.extra)].filter((json) => json !== undefined);
  }

  get isOnlyText() {
    return this.parts.every((part) => part.type === "text");
  }

  get toolCalls() {
    return this.parts.filter((part) => part.type === "tool_call");
  }

  /** @param {Search} search */
  matches(search) {
    return search.isIn(this.text) || this.extras.some(search.isInJson);
  }
}

/** Reads the messages of a trace's model calls. */
export class Conversations {
  #trace;
  #values;
  /** A conversation sends its messages again at each turn, so each is parsed once. @type {Map<string, Message>} */
  #messagesByJson = new Map();
  /** Made when it is first needed. @type {Map<string, Row[]> | undefined} */
  #toolRowsBySignature;
  /** @type {Map<Row, ModelRow | undefined>} */
  #continued = new Map();
  /** @type {Map<Value | undefined, Message>} */
  #systemPrompts = new Map();

  /** @param {Trace} trace */
  constructor(trace) {
    this.#trace = trace;
    this.#values = trace.values;
    this.turns = new Turns(trace, this);
  }

  /** @param {ModelRow} row */
  system(row) {
    const { system } = row.model.content;
    const prompt = this.#systemPrompts.get(system) ?? new Message("system", this.#parts(system));
    this.#systemPrompts.set(system, prompt);
    return prompt;
  }

  /**
   * Returns the messages that the model had: those that the server kept from earlier calls, and those that were sent.
   * @param {ModelRow} row
   */
  request(row) {
    const backwards = [this.sent(row)];
    for (let earlier = this.continuedOnServer(row); earlier; earlier = this.continuedOnServer(earlier)) {
      backwards.push(this.reply(earlier), this.sent(earlier));
    }
    return backwards.reverse().flat();
  }

  /**
   * Returns the messages that a call sent, or a range of them. A negative `start` counts from the end.
   * @param {ModelRow} row
   */
  sent(row, start = 0, stop = Infinity) {
    const { messages, context, content } = row.model.content;
    if (messages !== undefined) return this.#messages(messages, start, stop);
    const request = this.#singleMessage("context", context);
    if (content !== undefined) request.push(new Message("user", this.#parts(content)));
    return request.slice(start, stop);
  }

  /**
   * Returns the earlier call whose conversation the server kept for this one, if the trace has that call.
   * @param {ModelRow} row
   */
  continuedOnServer(row) {
    if (!this.#continued.has(row)) this.#continued.set(row, this.#findContinued(row));
    return this.#continued.get(row);
  }

  /** @param {ModelRow} row */
  reply(row) {
    const { output, reply } = row.model.content;
    return output === undefined ? this.#singleMessage("assistant", reply) : this.#messages(output);
  }

  /**
   * Returns the question that a call asks, or "" if its last message is no text of the user's.
   * @param {ModelRow} row
   */
  question(row) {
    const last = this.sent(row, -1).at(0);
    return (last?.role === "user" && last.parts.findLast((part) => part.type === "text")?.text) || "";
  }

  /**
   * Returns the names of the tools that a reply calls, or else its text.
   * @param {ModelRow} row
   */
  replyPreview(row) {
    const message = this.reply(row).at(0);
    if (!message) return "";
    if (message.toolCalls.length > 0) return message.toolCalls.map((call) => `${call.name}()`).join(", ");
    return message.parts.find((part) => part.type === "text" || part.type === "refusal")?.text ?? "";
  }

  /**
   * Returns the result of a tool call in a row's reply, as a later request sent it to the model.
   * @param {ModelRow} row
   * @param {MessagePart} call
   */
  laterResult(row, call) {
    const { modelCalls } = this.#trace;
    const later = modelCalls.slice(modelCalls.indexOf(row) + 1);
    const sibling = later.find((other) => other.parent === row.parent);
    const candidates = later.slice(0, NEARBY_CALLS);
    if (sibling) candidates.unshift(sibling);

    // The model may have made the very same call before.
    const occurrence = identicalCalls(this.request(row), call).length;
    for (const other of candidates) {
      const messages = this.request(other);
      const identical = identicalCalls(messages, call);
      let resent = identical.at(occurrence);
      if (!resent && call.id) resent = identical.at(0); // the earlier ones are no longer sent
      const result = resent && pairResults(messages).get(resent);
      if (result) return result;
    }
    return undefined;
  }

  /**
   * Returns the traced attempts at a tool call in a row's reply. Ids may repeat, so they are the next in time.
   * @param {ModelRow} row
   * @param {MessagePart} call
   */
  attemptsAfter(row, call) {
    return this.#attemptsFrom(this.#possibleToolRows(call).find((tool) => tool.start >= row.start));
  }

  /**
   * Returns the traced attempts at a tool call in a request, unless they may be those of another call.
   * @param {MessagePart} call
   */
  onlyAttempts(call) {
    const rows = this.#possibleToolRows(call);
    const attempts = this.#attemptsFrom(rows.at(0));
    return rows.every((row) => attempts.includes(row)) ? attempts : [];
  }

  /**
   * Returns the traced calls that carried out the tool calls in a row's reply.
   * @param {ModelRow} row
   */
  toolRows(row) {
    const calls = this.reply(row).flatMap((message) => message.toolCalls);
    return calls.flatMap((call) => this.attemptsAfter(row, call));
  }

  /**
   * Returns the call that repeats a failed one, with the same arguments and before its caller asks a model again.
   * @param {Row} row
   */
  retryOf(row) {
    if (row.status !== "error" || !row.function || !row.parent) return undefined;
    const siblings = row.parent.children;
    const start = siblings.indexOf(row) + 1;
    for (const later of siblings.slice(start, start + NEARBY_CALLS)) {
      if (later.model) break;
      const isForOtherCall = later.toolCallId && later.toolCallId !== row.toolCallId;
      if (later.function !== row.function || isForOtherCall || later.start < row.end) continue;
      if (row.args !== undefined && this.#values.json(later.args) === this.#values.json(row.args)) return later;
    }
    return undefined;
  }

  /** @param {Row | undefined} first */
  #attemptsFrom(first) {
    const attempts = [];
    for (let attempt = first; attempt; attempt = this.retryOf(attempt)) attempts.push(attempt);
    return attempts;
  }

  /** @param {ModelRow} row */
  #findContinued(row) {
    /** @param {ModelRow} call */
    const settingsOf = (call) => membersOf(this.#values.json(call.model.content.settings));
    const settings = settingsOf(row);
    const responseId = CONTINUATION_SETTINGS.map((name) => textOf(settings.get(name))).find(Boolean);
    const conversation = settings.get("conversation");
    if (!responseId && !conversation) return undefined;
    const { modelCalls } = this.#trace;
    const earlier = modelCalls.slice(0, modelCalls.indexOf(row)).filter((other) => other.status !== "error");
    if (responseId) return earlier.findLast((other) => other.model.response_id === responseId);
    return earlier.findLast((other) => settingsOf(other).get("conversation") === conversation);
  }

  /**
   * A tool call with no id, such as Gemini makes, is matched by its name and its arguments.
   * @param {MessagePart} call
   */
  #possibleToolRows(call) {
    if (call.id) return this.#trace.rowsByToolCallId.get(call.id) ?? [];
    this.#toolRowsBySignature ??= Map.groupBy(
      this.#trace.rows.filter((row) => row.kind === "tool"),
      (row) => signature(row.name, this.#values.json(row.args)),
    );
    return this.#toolRowsBySignature.get(signature(call.name, call.json)) ?? [];
  }

  /** @param {Value} list */
  #messages(list, start = 0, stop = Infinity) {
    /** @type {Set<string>} */
    const seen = new Set();
    return this.#values.items(list, start, stop).map((json) => {
      // A message that is twice in one list needs parts of its own, because `pairResults` tells them by identity.
      if (seen.has(json)) return parseMessage(json);
      seen.add(json);
      const message = this.#messagesByJson.get(json) ?? parseMessage(json);
      this.#messagesByJson.set(json, message);
      return message;
    });
  }

  /** @param {Value | undefined} list */
  #parts(list) {
    return this.#values.items(list).map(parsePart);
  }

  /**
   * Returns a list of one message with this value as its only part, or an empty list if there is no value.
   * @param {string} role
   * @param {Value | undefined} value
   */
  #singleMessage(role, value) {
    const json = this.#values.json(value);
    return json === undefined ? [] : [new Message(role, [parsePart(json)])];
  }
}

/**
 * Maps each tool call in some messages to the part that has its result. Calls with the same id are answered in order.
 * @param {Message[]} messages
 */
export function pairResults(messages) {
  /** @type {Map<MessagePart, MessagePart>} */
  const results = new Map();
  /** @type {Map<string, MessagePart[]>} */
  const unansweredById = new Map();
  for (const message of messages) {
    for (const [id, calls] of Map.groupBy(message.toolCalls, (call) => call.id)) unansweredById.set(id, calls);
    for (const part of message.parts) {
      if (part.type !== "tool_call_response") continue;
      const call = unansweredById.get(part.id)?.shift();
      if (call) results.set(call, part);
    }
  }
  return results;
}

/**
 * Returns the parts of some messages that have the same id, name and arguments as a tool call.
 * @param {Message[]} messages
 * @param {MessagePart} call
 */
function identicalCalls(messages, call) {
  const parts = messages.flatMap((message) => message.parts);
  return parts.filter((part) => part.id === call.id && part.name === call.name && part.json === call.json);
}

/**
 * Returns a text that is equal for calls of one tool with the same arguments, in any order.
 * @param {string} name
 * @param {string | undefined} argsJson
 */
function signature(name, argsJson) {
  return JSON.stringify([name, [...membersOf(argsJson)].sort()]);
}

/** @param {string} json */
function parseMessage(json) {
  if (!isObject(json)) return new Message("…", [parsePart(json)]); // a placeholder for messages that were cut
  const members = membersOf(json);
  const parts = itemsOf(members.get("parts")).map(parsePart);
  return new Message(textOf(members.get("role")), parts, members.get("extra"));
}

/** @param {MessagePart} part */
function partText(part) {
  return part.json ? `${part.name} ${part.id} ${toOneLine(part.json)}` : part.text;
}
