// A model call's request and answer as messages, and how they relate to those of other calls.

const NEARBY_CALLS = 30;

/** One part of a message. It has either `text` or `json`. */
function readPart(json) {
  const members = membersOf(json);
  const field = (name) => textOf(members.get(name));
  const part = { type: field("type"), id: field("id"), name: "", extra: members.get("extra") };
  if (json[0] !== "{") return { ...part, type: "text", text: textOf(json) };
  if (part.type === "text" || part.type === "reasoning") return { ...part, text: field("content") || field("text") };
  if (part.type === "tool_call") return { ...part, name: field("name"), json: members.get("arguments") ?? "{}" };
  if (part.type === "tool_call_response") return { ...part, json: members.get("response") ?? "null" };
  return { ...part, json, extra: undefined };
}

class Message {
  constructor(role, parts, extra) {
    Object.assign(this, { role, parts, extra });
    /** What it says, without the provider's own fields: a mark for the cache moves from turn to turn. */
    this.text = parts.map((part) => part.text ?? `${part.name} ${part.id} ${flattened(part.json)}`).join("\n");
    this.key = `${role}\n${this.text}`;
    this.extras = [extra, ...parts.map((part) => part.extra)].filter(Boolean);
  }

  static read(json) {
    if (json[0] !== "{") return new Message("…", [readPart(json)]);
    const members = membersOf(json);
    return new Message(textOf(members.get("role")), itemsOf(members.get("parts")).map(readPart), members.get("extra"));
  }

  get isPlain() {
    return this.parts.every((part) => part.type === "text");
  }
}

class Conversations {
  #read = new Map();
  #toolsByArguments;

  constructor(trace) {
    this.trace = trace;
    this.values = trace.values;
  }

  request(row) {
    const { messages, context, content } = row.model.content;
    if (messages !== undefined) return this.#messages(messages);
    return [
      context !== undefined && new Message("context", [readPart(this.values.json(context))]),
      content !== undefined && new Message("user", this.values.items(content).map(readPart)),
    ].filter(Boolean);
  }

  answer(row) {
    const { output, reply } = row.model.content;
    if (output !== undefined) return this.#messages(output);
    return reply === undefined ? [] : [new Message("assistant", [readPart(this.values.json(reply))])];
  }

  system(row) {
    return new Message("system", this.values.items(row.model.content.system).map(readPart));
  }

  /** The tools that its answer asks for, or the start of its text. */
  gist(row) {
    const parts = this.answer(row)[0]?.parts ?? [];
    const asked = parts.filter((part) => part.type === "tool_call").map((part) => `${part.name}()`);
    return asked.join(", ") || (parts.find((part) => part.type === "text")?.text ?? "");
  }

  /** The earlier call that this one most likely goes on from. Several conversations may be held at once. */
  previous(row) {
    const earlier = this.trace.modelCalls.slice(0, this.trace.modelCalls.indexOf(row));
    const answered = earlier.filter((other) => other.status !== "error");
    const sibling = answered.findLast((other) => other.parent === row.parent);
    const keys = new Set(this.request(row).map((message) => message.key));
    const likeness = (other) => {
      const said = [...this.request(other), ...this.answer(other)];
      const shared = said.filter((message) => message.role !== "system" && keys.has(message.key)).length;
      return 4 * shared + 2 * (other.parent === row.parent) + (other.parent.function === row.parent.function);
    };
    const candidates = [sibling, ...answered.slice(-NEARBY_CALLS)].filter(Boolean);
    const scores = candidates.map(likeness);
    return candidates[scores.lastIndexOf(Math.max(...scores))];
  }

  /** The result of a tool call in this row's answer, as a later request has it. */
  laterResult(row, call) {
    const { modelCalls } = this.trace;
    const later = modelCalls.slice(modelCalls.indexOf(row) + 1);
    const sibling = later.find((other) => other.parent === row.parent);
    const isSame = (part) => part.id === call.id && part.name === call.name && part.json === call.json;
    const earlierTwins = this.request(row)
      .flatMap((message) => message.parts)
      .filter(isSame).length;
    for (const other of [sibling, ...later.slice(0, NEARBY_CALLS)].filter(Boolean)) {
      const messages = this.request(other);
      const twins = messages.flatMap((message) => message.parts).filter(isSame);
      const result = pairResults(messages).get(twins[earlierTwins] ?? (call.id ? twins[0] : undefined));
      if (result) return result;
    }
    return undefined;
  }

  /** The traced call of the tool that answered a tool call. Ids may repeat, so it is the nearest in time. */
  toolRow(row, call, isInAnswer) {
    const rows = call.id ? this.trace.toolCalls.get(call.id) : this.#toolsLike(call);
    if (isInAnswer) return rows?.find((tool) => tool.start >= row.start);
    return rows?.length === 1 ? rows[0] : undefined;
  }

  /** The traced calls of the tools that this row's answer asks for. */
  toolRows(row) {
    const calls = this.answer(row).flatMap((message) => message.parts.filter((part) => part.type === "tool_call"));
    return calls.map((call) => this.toolRow(row, call, true)).filter(Boolean);
  }

  /** A tool call with no id, such as Gemini makes, goes by its name and its arguments. */
  #toolsLike(call) {
    const key = (name, args) => JSON.stringify([name, [...membersOf(args)].sort()]);
    this.#toolsByArguments ??= Map.groupBy(
      this.trace.rows.filter((row) => row.kind === "tool"),
      (row) => key(row.name, this.values.json(row.args)),
    );
    return this.#toolsByArguments.get(key(call.name, call.json));
  }

  /** A conversation sends its messages again at each turn, so each is read once. */
  #messages(value) {
    const seen = new Set();
    return this.values.items(value).map((json) => {
      if (seen.has(json)) return Message.read(json); // its parts must be its own, to be paired
      seen.add(json);
      if (!this.#read.has(json)) this.#read.set(json, Message.read(json));
      return this.#read.get(json);
    });
  }
}

/** For each tool call in these messages, the part that has its result. Those with no id are answered in order. */
function pairResults(messages) {
  const results = new Map();
  const waiting = new Map();
  for (const message of messages) {
    const calls = message.parts.filter((part) => part.type === "tool_call");
    for (const [id, sharing] of Map.groupBy(calls, (call) => call.id)) waiting.set(id, sharing);
    for (const part of message.parts) {
      const call = part.type === "tool_call_response" && waiting.get(part.id)?.shift();
      if (call) results.set(call, part);
    }
  }
  return results;
}
