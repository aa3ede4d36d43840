// A model call's request and reply as messages, and how they relate to other calls of the trace.

import { isObject, itemsOf, membersOf, textOf, toOneLine } from "#shared/json.js";

/** @import { Value } from "#data.js" */
/** @import { ModelRow, Row, Trace } from "#run/trace.js" */
/** @import { Search } from "#shared/search.js" */

/**
 * @typedef {object} MessagePart A text, a tool call, a tool's result or an attachment. Unused fields are "".
 * @property {string} type "text", "reasoning", "tool_call", "tool_call_response", or an attachment's type.
 * @property {string} id The id that a tool call and its result share.
 * @property {string} name The name of the tool that is called.
 * @property {string} text The content of a text or of reasoning.
 * @property {string} json The content of any other part.
 * @property {string} [extra] The provider's own fields, as JSON.
 */

/** How many model calls before or after a call are looked at for the same conversation. */
const NEARBY_CALLS = 30;

export class Message {
  /**
   * @param {string} role
   * @param {MessagePart[]} parts
   * @param {string} [extra] The provider's own fields, as JSON.
   */
  constructor(role, parts, extra) {
    this.role = role;
    this.parts = parts;
    /** What it says. The provider's own fields are left out, because a cache marker moves from turn to turn. */
    this.text = parts.map(partText).join("\n");
    /** Equal for two messages that say the same. */
    this.key = `${role}\n${this.text}`;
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

  /** @param {Trace} trace */
  constructor(trace) {
    this.#trace = trace;
    this.#values = trace.values;
  }

  /** @param {ModelRow} row */
  system(row) {
    return new Message("system", this.#parts(row.model.content.system));
  }

  /** @param {ModelRow} row */
  request(row) {
    const { messages, context, content } = row.model.content;
    if (messages !== undefined) return this.#messages(messages);
    const request = this.#singleMessage("context", context);
    if (content !== undefined) request.push(new Message("user", this.#parts(content)));
    return request;
  }

  /** @param {ModelRow} row */
  reply(row) {
    const { output, reply } = row.model.content;
    return output === undefined ? this.#singleMessage("assistant", reply) : this.#messages(output);
  }

  /**
   * Returns the names of the tools that a reply calls, or else its text.
   * @param {ModelRow} row
   */
  replyPreview(row) {
    const message = this.reply(row).at(0);
    if (!message) return "";
    if (message.toolCalls.length > 0) return message.toolCalls.map((call) => `${call.name}()`).join(", ");
    return message.parts.find((part) => part.type === "text")?.text ?? "";
  }

  /**
   * Returns the earlier model call that a call most likely continues. Several conversations may be held at once.
   * @param {ModelRow} row
   */
  previousTurn(row) {
    const { modelCalls } = this.#trace;
    const earlier = modelCalls.slice(0, modelCalls.indexOf(row)).filter((other) => other.status !== "error");
    const sibling = earlier.findLast((other) => other.parent === row.parent);
    const candidates = earlier.slice(-NEARBY_CALLS);
    if (sibling) candidates.unshift(sibling);

    const keys = new Set(this.request(row).map((message) => message.key));
    const scores = candidates.map((other) => {
      const messages = [...this.request(other), ...this.reply(other)];
      const shared = messages.filter((message) => message.role !== "system" && keys.has(message.key));
      // A shared message counts for more than the same caller and the same function together.
      let score = 4 * shared.length;
      if (other.parent === row.parent) score += 2;
      if (other.parent.function === row.parent.function) score += 1;
      return score;
    });
    const best = Math.max(...scores);
    return candidates.findLast((_, index) => scores[index] === best);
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
   * Returns the traced call that carried out a tool call in a row's reply. Ids may repeat, so it is the next in time.
   * @param {ModelRow} row
   * @param {MessagePart} call
   */
  toolRowAfter(row, call) {
    return this.#possibleToolRows(call).find((tool) => tool.start >= row.start);
  }

  /**
   * Returns the traced call that carried out a tool call in a request, if only one can have.
   * @param {MessagePart} call
   */
  onlyToolRow(call) {
    const rows = this.#possibleToolRows(call);
    return rows.length === 1 ? rows[0] : undefined;
  }

  /**
   * Returns the traced calls that carried out the tool calls in a row's reply.
   * @param {ModelRow} row
   */
  toolRows(row) {
    const calls = this.reply(row).flatMap((message) => message.toolCalls);
    return calls.map((call) => this.toolRowAfter(row, call)).filter((tool) => tool !== undefined);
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
  #messages(list) {
    /** @type {Set<string>} */
    const seen = new Set();
    return this.#values.items(list).map((json) => {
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

/**
 * @param {string} json
 * @returns {MessagePart}
 */
function parsePart(json) {
  if (!isObject(json)) return { type: "text", id: "", name: "", text: textOf(json), json: "" };
  const members = membersOf(json);
  const type = textOf(members.get("type"));
  const part = { type, id: textOf(members.get("id")), name: "", text: "", json: "", extra: members.get("extra") };
  switch (type) {
    case "text":
    case "reasoning":
      return { ...part, text: textOf(members.get("content")) || textOf(members.get("text")) };
    case "tool_call":
      return { ...part, name: textOf(members.get("name")), json: members.get("arguments") ?? "{}" };
    case "tool_call_response":
      return { ...part, json: members.get("response") ?? "null" };
    default:
      return { ...part, json, extra: undefined };
  }
}

/** @param {MessagePart} part */
function partText(part) {
  return part.json ? `${part.name} ${part.id} ${toOneLine(part.json)}` : part.text;
}
