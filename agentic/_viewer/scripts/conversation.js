// One model call, drawn as a conversation: what is new in its request, then its answer.

const SHOWN_MESSAGES = 40;
const ROLES = ["system", "user", "assistant", "tool", "context"];

class ConversationView {
  /** `select` is called with a row when the reader follows a link to it. */
  constructor(row, conversations, blocks, select) {
    Object.assign(this, { row, conversations, blocks, select, search: blocks.search, values: conversations.values });
    this.request = conversations.request(row);
    this.results = pairResults(this.request);
    this.pairedResults = new Set(this.results.values());
    this.messageOf = new Map(this.request.flatMap((message) => message.parts.map((part) => [part, message])));
    this.fresh = new Set();
  }

  /** The request as it differs from the one before it, and the answer. */
  turn() {
    const previous = this.conversations.previous(this.row);
    const changes = previous && this.#changesSince(previous);
    const since = changes && button("quiet", `Since ${shortPath(previous, this.row)}`, () => this.select(previous));
    const request = [this.#standing(changes && previous), changes || this.#whole()].flat(Infinity).filter(Boolean);
    const copy = this.blocks.copier("Copy", () => this.#requestJson());
    const answer = this.#answer();
    return [
      this.blocks.section("Request", request.length > 0 && make("div", "messages", request), since, copy),
      this.blocks.section("Reply", answer.length > 0 && make("div", "messages", answer)),
    ];
  }

  /** All that was said, up to this call's answer. */
  transcript() {
    return make("div", "messages", this.#system(), this.#whole(), this.#answer());
  }

  #requestJson() {
    const fields = Object.entries(this.row.model.content).filter(([name]) => name !== "output" && name !== "reply");
    return this.values.json(fields);
  }

  #whole() {
    const earlier = this.#folded(this.request.slice(0, -SHOWN_MESSAGES), (number) =>
      counted(number, "earlier message"),
    );
    return [earlier, this.request.slice(-SHOWN_MESSAGES).map((message) => this.#message(message))];
  }

  #answer() {
    return this.conversations.answer(this.row).map((message) => this.#message(message, { isAnswer: true }));
  }

  /** Nothing if the two requests have too little in common to be compared. */
  #changesSince(previous) {
    const stretches = differences(this.conversations.request(previous), this.request, (message) => message.key);
    const rewritten = rewrittenMessages(stretches);
    if (!rewritten.size && !stretches.some(({ change }) => change === "same")) return undefined;
    const added = stretches.flatMap(({ change, items }) => (change === "added" ? items : []));
    this.fresh = new Set(added);
    const rewrites = new Set(rewritten.values());
    return stretches.map(({ change, items }, at) => {
      if (change === "added") {
        const render = (message) => this.#message(message, { before: rewritten.get(message) });
        const earlier = this.#folded(items.slice(0, -SHOWN_MESSAGES), (number) => counted(number, "more new message"));
        return [earlier, items.slice(-SHOWN_MESSAGES).map(render)];
      }
      if (change === "removed") {
        const gone = items.filter((message) => !rewrites.has(message));
        const label = (number) => `${counted(number, "message")} no longer sent`;
        return this.blocks.folded(
          gone,
          label,
          (message) => this.#message(message, { isGone: true }),
          () => false,
        );
      }
      // The last message is the question, even if it has been asked before.
      const asked = at === stretches.length - 1 ? items.slice(-1) : [];
      const same = items.slice(0, items.length - asked.length);
      const label = (number) => counted(number, "unchanged message");
      return [this.#folded(same, label), asked.map((message) => this.#message(message))];
    });
  }

  #folded(messages, label) {
    const hasHit = (message) =>
      this.search.isInMessage(message) ||
      message.parts.some((part) => this.search.isInJson(this.results.get(part)?.json));
    return this.blocks.folded(messages, label, (message) => this.#message(message), hasHit);
  }

  /** What a request has beside its messages. */
  #standing(previous) {
    const field = (title, name) => {
      const [json, before] = [this.row, previous].map((row) => this.values.json(row?.model.content[name]));
      const isChanged = Boolean(previous) && json !== before;
      if (json === undefined && !isChanged) return undefined;
      const text = (value) =>
        laidOut(value ?? "null")
          .map(([, piece]) => piece)
          .join("");
      const body = () => (isChanged ? this.blocks.changes(text(before), text(json)) : this.blocks.value(json));
      const summary = [title, make("span", "gist", standingGist(name, json)), isChanged && tag("changed")];
      return this.blocks.fold(summary, body, isChanged || this.search.isInJson(json), "standing");
    };
    const fields = [
      field("Tools", "tools"),
      field("Settings", "settings"),
      field("Response format", "response_format"),
    ];
    return [fields.some(Boolean) && make("div", "standings", fields), this.#system(previous)];
  }

  #system(previous) {
    const [system, before] = [this.row, previous].map((row) => row && this.conversations.system(row));
    if (before && before.key !== system.key) return this.#message(system, { before });
    if (!system.parts.length) return undefined;
    if (!before) return this.#message(system);
    const summary = ["System prompt", make("span", "gist", system.text.slice(0, 200))];
    return this.blocks.fold(summary, () => this.#message(system), this.search.isInMessage(system), "standing");
  }

  /** A tool's result is drawn beside its call, so a message that has only such results is left out. */
  #message(message, { before, isAnswer = false, isGone = false } = {}) {
    const isNew = this.fresh.has(message);
    const parts = message.parts.filter((part) => isGone || !this.#isBesideItsCall(part, isNew));
    const extras = message.extras.filter(this.search.isInJson).map((json) => this.blocks.value(json));
    if (!parts.length && !extras.length && message.parts.length) return undefined;
    const body = before
      ? this.blocks.changes(before.text, message.text)
      : parts.map((part) => this.#part(part, isAnswer));
    const caption = make(
      "div",
      "caption",
      make("span", "role", message.role),
      before ? tag("changed") : isNew && tag("new"),
    );
    return make("article", `message ${ROLES.includes(message.role) ? message.role : ""}`, caption, body, extras);
  }

  /** A new result of an old call would be hidden in the fold with that call. */
  #isBesideItsCall(part, isNew) {
    if (!this.pairedResults.has(part)) return false;
    return (
      !isNew || [...this.results].some(([call, result]) => result === part && this.fresh.has(this.messageOf.get(call)))
    );
  }

  #part(part, isAnswer) {
    if (part.type === "text") return this.blocks.text(part.text, "prose");
    if (part.type === "reasoning") {
      const summary = ["Reasoning", make("span", "gist", counted(part.text.length, "character"))];
      return this.blocks.fold(
        summary,
        () => this.blocks.text(part.text, "prose"),
        this.search.isIn(part.text),
        "reasoning",
      );
    }
    if (part.type === "tool_call") return this.#toolCall(part, isAnswer);
    const title = part.type === "tool_call_response" ? "Result" : "Attachment";
    return make(
      "div",
      "tool-call",
      make("div", "tool-name", title, make("code", "", part.id)),
      this.blocks.value(part.json),
    );
  }

  /** Most APIs take a tool's result as a text, with JSON in it. A hit is shown in the text where it was found. */
  #unwrapped(json) {
    const text = textOf(json).trim();
    return isContainer(text) && !this.search.isIn(text) ? text : json;
  }

  #toolCall(call, isAnswer) {
    const tool = this.conversations.toolRow(this.row, call, isAnswer);
    const sent = isAnswer ? this.conversations.laterResult(this.row, call) : this.results.get(call);
    const result = sent?.json ?? this.values.json(tool?.output);
    const half = (title, body) => body && make("div", "", make("div", "caption", title), body);
    const open = tool && button("quiet", `Go to the call · ${duration(tool.ms)}`, () => this.select(tool));
    const outcome = result
      ? half("Result", this.blocks.value(this.#unwrapped(result)))
      : half("Error", tool?.error && this.blocks.text(tool.error));
    return make(
      "div",
      tool?.status === "error" ? "tool-call error" : "tool-call",
      make(
        "div",
        "tool-name",
        icon(tool?.status === "error" ? "error" : "tool"),
        make("b", "", call.name),
        make("code", "", call.id),
        open,
      ),
      make("div", "halves", half("Arguments", this.blocks.value(call.json)), outcome),
    );
  }
}

/** For each added message that is an edit of a removed one, that one. */
function rewrittenMessages(stretches) {
  const rewritten = new Map();
  stretches.forEach(({ change, items }, at) => {
    const removed = change === "added" && stretches[at - 1]?.change === "removed" ? [...stretches[at - 1].items] : [];
    for (const message of items.slice(0, SHOWN_MESSAGES)) {
      const found = removed.slice(0, SHOWN_MESSAGES).findIndex((old) => isEditOf(old, message));
      if (found >= 0) rewritten.set(message, removed.splice(0, found + 1).at(-1));
    }
  });
  return rewritten;
}

function isEditOf(old, message) {
  if (old.role !== message.role || !old.isPlain || !message.isPlain) return false;
  const lines = new Set(linesOf(old.text));
  const kept = linesOf(message.text).reduce((size, line) => size + (lines.has(line) ? line.length : 0), 0);
  return kept > Math.min(old.text.length, message.text.length) / 3;
}

function standingGist(name, json) {
  if (name !== "tools") return flattened(json ?? "null").slice(0, 200);
  return itemsOf(json)
    .map(membersOf)
    .map((tool) => textOf(tool.get("name") ?? tool.get("type")))
    .join(", ");
}

function tag(word) {
  return make("span", `tag ${word}`, word);
}

/** Enough of a model call's path to tell it from another's. */
function shortPath(row, other) {
  return row.parent === other.parent ? row.step : `${row.parent.step}/${row.step}`;
}
