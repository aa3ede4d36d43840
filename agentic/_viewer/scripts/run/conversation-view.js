// One model call, drawn as a conversation: what is new in its request, then its reply.

import { diff, splitLines } from "#run/diff.js";
import { pairResults } from "#run/messages.js";
import { copyButton, section } from "#run/widgets.js";
import { button, icon, isEmpty, make, tag } from "#shared/dom.js";
import {
  isListOrObject,
  isValidJson,
  itemsOf,
  membersOf,
  plainText,
  prettyPrint,
  textOf,
  toOneLine,
} from "#shared/json.js";
import { formatDuration, plural } from "#shared/numbers.js";

/** @import { Hunk } from "#run/diff.js" */
/** @import { Conversations, Message, MessagePart } from "#run/messages.js" */
/** @import { ModelRow, Row } from "#run/trace.js" */
/** @import { Values } from "#run/values.js" */
/** @import { Widgets } from "#run/widgets.js" */
/** @import { Content } from "#shared/dom.js" */

/** @typedef {"tools" | "settings" | "response_format"} OptionName A field of a request beside its messages. */

const MAX_UNFOLDED_MESSAGES = 40;
const MAX_PREVIEW_LENGTH = 200;
/** The roles that have a style. Any other is recorded text, and must not become a class name. */
const STYLED_ROLES = ["system", "user", "assistant", "tool", "context"];

export class ConversationView {
  #row;
  #conversations;
  #values;
  #widgets;
  #search;
  #onSelect;
  #request;
  /** Maps each tool call in the request to its result. */
  #resultOfCall;
  /** Maps each tool result in the request to the message that has its call. @type {Map<MessagePart, Message>} */
  #callerOfResult = new Map();
  /** The request's messages that the previous turn didn't send. @type {Set<Message>} */
  #newMessages = new Set();

  /**
   * @param {ModelRow} row
   * @param {Conversations} conversations
   * @param {Values} values
   * @param {Widgets} widgets
   * @param {(row: Row) => void} onSelect Called when the reader follows a link to another row.
   */
  constructor(row, conversations, values, widgets, onSelect) {
    this.#row = row;
    this.#conversations = conversations;
    this.#values = values;
    this.#widgets = widgets;
    this.#search = widgets.search;
    this.#onSelect = onSelect;
    this.#request = conversations.request(row);
    this.#resultOfCall = pairResults(this.#request);
    for (const message of this.#request) {
      for (const call of message.toolCalls) {
        const result = this.#resultOfCall.get(call);
        if (result) this.#callerOfResult.set(result, message);
      }
    }
  }

  /** Draws the request as it differs from the previous turn's, and the reply. */
  turn() {
    const previous = this.#conversations.previousTurn(this.#row);
    const changes = previous && this.#changesSince(previous);
    const comparedWith = changes ? previous : undefined;
    const request = [this.#options(comparedWith), this.#systemPrompt(comparedWith), changes ?? this.#wholeRequest()];
    const since = comparedWith && this.#linkTo(comparedWith, `Since ${shortPath(comparedWith, this.#row)}`);
    const copy = copyButton("Copy", () => this.#requestJson());
    const reply = this.#reply();
    return [
      section("Request", !isEmpty(request) && make("div", "messages", request), since, copy),
      section("Reply", reply.length > 0 && make("div", "messages", reply)),
    ];
  }

  /** Draws all that was said, up to and including the reply. */
  transcript() {
    return make("div", "messages", this.#systemPrompt(), this.#wholeRequest(), this.#reply());
  }

  #requestJson() {
    const fields = Object.entries(this.#row.model.content);
    return this.#values.json(fields.filter(([name]) => name !== "output" && name !== "reply"));
  }

  #wholeRequest() {
    return this.#latestMessages(this.#request, "earlier message", (message) => this.#message(message));
  }

  #reply() {
    return this.#conversations.reply(this.#row).map((message) => this.#message(message, { isReply: true }));
  }

  /**
   * Draws how the request's messages differ from an earlier call's. Returns undefined if they have nothing in common.
   * @param {ModelRow} previous
   */
  #changesSince(previous) {
    const hunks = diff(this.#conversations.request(previous), this.#request, (message) => message.key);
    const originals = findEdits(hunks);
    if (originals.size === 0 && !hunks.some((hunk) => hunk.change === "same")) return undefined;
    this.#newMessages = new Set(hunks.filter((hunk) => hunk.change === "added").flatMap((hunk) => hunk.items));
    const edited = new Set(originals.values());

    return hunks.map((hunk) => {
      if (hunk.change === "added") {
        /** @param {Message} message */
        const render = (message) => this.#message(message, { original: originals.get(message) });
        return this.#latestMessages(hunk.items, "more new message", render);
      }
      if (hunk.change === "removed") return this.#removedMessages(hunk.items.filter((message) => !edited.has(message)));
      if (hunk !== hunks.at(-1)) return this.#foldedMessages(hunk.items, "unchanged message");
      // The last message is the question, so it is shown even if it has been asked before.
      const question = hunk.items[hunk.items.length - 1];
      return [this.#foldedMessages(hunk.items.slice(0, -1), "unchanged message"), this.#message(question)];
    });
  }

  /**
   * Draws the last of some messages, and folds the earlier ones.
   * @param {Message[]} messages
   * @param {string} noun What the fold's label calls a message.
   * @param {(message: Message) => Content} render
   */
  #latestMessages(messages, noun, render) {
    const earlier = messages.slice(0, -MAX_UNFOLDED_MESSAGES);
    const latest = messages.slice(-MAX_UNFOLDED_MESSAGES);
    return [this.#foldedMessages(earlier, noun), latest.map(render)];
  }

  /**
   * @param {Message[]} messages
   * @param {string} noun What the fold's label calls a message.
   */
  #foldedMessages(messages, noun) {
    /** @param {MessagePart} call */
    const resultHasHit = (call) => this.#search.isInJson(this.#resultOfCall.get(call)?.json);
    return this.#widgets.foldedList(
      messages,
      (count) => plural(count, noun),
      (message) => this.#message(message),
      (message) => message.matches(this.#search) || message.parts.some(resultHasHit),
    );
  }

  /**
   * Folds the messages that only the previous turn sent. A hit in them belongs to that turn, and unfolds nothing.
   * @param {Message[]} messages
   */
  #removedMessages(messages) {
    return this.#widgets.foldedList(
      messages,
      (count) => `${plural(count, "message")} no longer sent`,
      (message) => this.#message(message, { isRemoved: true }),
      () => false,
    );
  }

  /**
   * Draws the request's tools, settings and response format.
   * @param {ModelRow | undefined} previous
   */
  #options(previous) {
    const options = [
      this.#option("Tools", "tools", previous),
      this.#option("Settings", "settings", previous),
      this.#option("Response format", "response_format", previous),
    ];
    return !isEmpty(options) && make("div", "request-fields", options);
  }

  /**
   * @param {string} title
   * @param {OptionName} name
   * @param {ModelRow | undefined} previous
   */
  #option(title, name, previous) {
    const json = this.#values.json(this.#row.model.content[name]);
    const before = this.#values.json(previous?.model.content[name]);
    const summary = [title, make("span", "preview", optionPreview(name, json))];
    if (previous && json !== before) {
      const makeChanges = () => this.#widgets.changes(indented(before), indented(json));
      return this.#widgets.fold("request-field", [summary, tag("changed")], makeChanges, true);
    }
    if (json === undefined) return undefined;
    return this.#widgets.fold("request-field", summary, () => this.#widgets.value(json), this.#search.isInJson(json));
  }

  /**
   * Draws the system prompt. It is folded if the previous turn had the same one.
   * @param {ModelRow} [previous]
   */
  #systemPrompt(previous) {
    const prompt = this.#conversations.system(this.#row);
    const before = previous && this.#conversations.system(previous);
    if (before && before.key !== prompt.key) return this.#message(prompt, { original: before });
    if (prompt.parts.length === 0) return undefined;
    if (!before) return this.#message(prompt);
    const summary = ["System prompt", make("span", "preview", prompt.text.slice(0, MAX_PREVIEW_LENGTH))];
    return this.#widgets.fold("request-field", summary, () => this.#message(prompt), prompt.matches(this.#search));
  }

  /**
   * Draws a message. A tool's result is drawn beside its call, so a message of only such results is left out.
   * @param {Message} message
   * @param {{ original?: Message, isReply?: boolean, isRemoved?: boolean }} how `original` is what it was edited from.
   */
  #message(message, { original, isReply = false, isRemoved = false } = {}) {
    const isNew = this.#newMessages.has(message);
    const parts = isRemoved ? message.parts : message.parts.filter((part) => !this.#isBesideItsCall(part, isNew));
    // The provider's own fields are shown only if they have a hit.
    const extras = message.extras.filter(this.#search.isInJson).map((json) => this.#widgets.value(json));
    const isAllShownElsewhere = message.parts.length > 0 && parts.length === 0;
    if (isAllShownElsewhere && extras.length === 0) return undefined;

    const body = original
      ? this.#widgets.changes(original.text, message.text)
      : parts.map((part) => this.#part(part, isReply));
    const status = original ? tag("changed") : isNew && tag("new");
    const caption = make("div", "caption", make("span", "role", message.role), status);
    const roleClass = STYLED_ROLES.includes(message.role) ? message.role : "";
    return make("article", `message ${roleClass}`, caption, body, extras);
  }

  /**
   * Tells whether a part is a tool's result that is drawn beside its call.
   * A new result of an old call is not, because it would be folded away with that call.
   * @param {MessagePart} part
   * @param {boolean} isNew
   */
  #isBesideItsCall(part, isNew) {
    const caller = this.#callerOfResult.get(part);
    if (!caller) return false;
    return !isNew || this.#newMessages.has(caller);
  }

  /**
   * @param {MessagePart} part
   * @param {boolean} isReply
   */
  #part(part, isReply) {
    const makeText = () => this.#widgets.text(part.text, "prose");
    if (part.type === "text") return makeText();
    if (part.type === "reasoning") {
      const summary = ["Reasoning", make("span", "preview", plural(part.text.length, "character"))];
      return this.#widgets.fold("reasoning", summary, makeText, this.#search.isIn(part.text));
    }
    if (part.type === "tool_call") return this.#toolCall(part, isReply);
    const title = part.type === "tool_call_response" ? "Result" : "Attachment";
    const heading = make("div", "tool-name", title, make("code", "", part.id));
    return make("div", "tool-call", heading, this.#widgets.value(part.json));
  }

  /**
   * Draws a tool call's arguments beside its result or error.
   * @param {MessagePart} call
   * @param {boolean} isReply
   */
  #toolCall(call, isReply) {
    const conversations = this.#conversations;
    const toolRow = isReply ? conversations.toolRowAfter(this.#row, call) : conversations.onlyToolRow(call);
    const sentResult = isReply ? conversations.laterResult(this.#row, call) : this.#resultOfCall.get(call);
    const hasFailed = toolRow?.status === "error";
    const heading = make(
      "div",
      "tool-name",
      icon(hasFailed ? "error" : "tool"),
      make("b", "", call.name),
      make("code", "", call.id),
      toolRow && this.#linkTo(toolRow, `Go to the call · ${formatDuration(toolRow.ms)}`),
    );

    const columns = [column("Arguments", this.#widgets.value(call.json))];
    const result = sentResult?.json ?? this.#values.json(toolRow?.output);
    if (result) columns.push(column("Result", this.#toolResult(result)));
    else if (toolRow?.error) columns.push(column("Error", this.#widgets.text(toolRow.error)));
    return make("div", hasFailed ? "tool-call error" : "tool-call", heading, make("div", "tool-columns", columns));
  }

  /**
   * Most APIs take a tool's result as a string with JSON in it. That JSON is shown, unless the string has a hit.
   * @param {string} json
   */
  #toolResult(json) {
    const text = textOf(json).trim();
    const holdsJson = isListOrObject(text) && isValidJson(text);
    return this.#widgets.value(holdsJson && !this.#search.isIn(text) ? text : json);
  }

  /**
   * @param {Row} row
   * @param {string} label
   */
  #linkTo(row, label) {
    return button("quiet", label, () => this.#onSelect(row));
  }
}

/**
 * Maps each added message that is an edit of a removed one to that original.
 * @param {Hunk<Message>[]} hunks
 */
function findEdits(hunks) {
  /** @type {Map<Message, Message>} */
  const originals = new Map();
  for (const [index, hunk] of hunks.entries()) {
    const hunkBefore = hunks[index - 1];
    if (hunk.change !== "added" || hunkBefore?.change !== "removed") continue;
    let unmatched = hunkBefore.items;
    for (const message of hunk.items.slice(0, MAX_UNFOLDED_MESSAGES)) {
      const found = unmatched.slice(0, MAX_UNFOLDED_MESSAGES).findIndex((removed) => isEditOf(removed, message));
      if (found < 0) continue;
      originals.set(message, unmatched[found]);
      unmatched = unmatched.slice(found + 1); // edits keep their order
    }
  }
  return originals;
}

/**
 * Tells whether two text messages share more than a third of the shorter one.
 * @param {Message} original
 * @param {Message} message
 */
function isEditOf(original, message) {
  if (original.role !== message.role || !original.isOnlyText || !message.isOnlyText) return false;
  const originalLines = new Set(splitLines(original.text));
  const keptLines = splitLines(message.text).filter((line) => originalLines.has(line));
  return keptLines.join("").length > Math.min(original.text.length, message.text.length) / 3;
}

/**
 * Returns the names of the tools, or the start of another option's JSON.
 * @param {OptionName} name
 * @param {string | undefined} json
 */
function optionPreview(name, json) {
  if (name !== "tools") return toOneLine(json ?? "null").slice(0, MAX_PREVIEW_LENGTH);
  const tools = itemsOf(json).map(membersOf);
  return tools.map((tool) => textOf(tool.get("name") ?? tool.get("type"))).join(", ");
}

/** @param {string | undefined} json */
function indented(json) {
  return plainText(prettyPrint(json ?? "null"));
}

/**
 * @param {string} title
 * @param {Content} body
 */
function column(title, body) {
  return make("div", "", make("div", "caption", title), body);
}

/**
 * Returns enough of a model call's path to tell it from another's.
 * @param {ModelRow} row
 * @param {ModelRow} other
 */
function shortPath(row, other) {
  return row.parent === other.parent ? row.step : `${row.parent.step}/${row.step}`;
}
