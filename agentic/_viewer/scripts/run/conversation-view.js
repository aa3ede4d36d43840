// One model call, drawn as a conversation: what is new in its request, then its reply.

import { diff, splitLines, wordChanges } from "#run/diff.js";
import { gesturesOf } from "#run/gestures.js";
import { webLink } from "#run/markdown.js";
import { CONTINUATION_SETTINGS, pairResults } from "#run/messages.js";
import { citationsIn, parsePart } from "#run/parts.js";
import { mediaIn, mediumFigure } from "#run/pictures.js";
import { copyButton, section } from "#run/widgets.js";
import { button, icon, isEmpty, make, tag } from "#shared/dom.js";
import { itemsOf, membersOf, objectOf, plainText, prettyPrint, textOf, toOneLine } from "#shared/json.js";
import { formatDuration, plural } from "#shared/numbers.js";

/** @import { Hunk } from "#run/diff.js" */
/** @import { Conversations, Message } from "#run/messages.js" */
/** @import { Citation, MessagePart } from "#run/parts.js" */
/** @import { Medium } from "#run/pictures.js" */
/** @import { ModelRow, Row } from "#run/trace.js" */
/** @import { Values } from "#run/values.js" */
/** @import { Widgets } from "#run/widgets.js" */
/** @import { Content } from "#shared/dom.js" */

/** @typedef {"tools" | "settings" | "response_format"} OptionName A field of a request beside its messages. */

const MAX_UNFOLDED_MESSAGES = 40;
const MAX_PREVIEW_LENGTH = 200;
/** The roles that have a style. Any other is recorded text, and must not become a class name. */
const STYLED_ROLES = ["system", "user", "assistant", "tool", "context"];
const ENDINGS = {
  cut: "The reply was cut off at the token limit.",
  filtered: "A content filter stopped the reply.",
};
/** The types of the parts that a tool's result may be made of. */
const RESULT_PART = /^\{"type":"(?:text|media|uri|other)",/;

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
  /** Maps each tool call to the last picture that the model had seen before it. @type {Map<MessagePart, Medium>} */
  #screenOfCall = new Map();
  #replyMessages;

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
    this.#replyMessages = conversations.reply(row);
    const messages = [...this.#request, ...this.#replyMessages]; // a provider's own tool has its result in the reply
    this.#resultOfCall = pairResults(messages);
    let screen;
    for (const message of messages) {
      for (const part of message.parts) {
        if (part.type === "tool_call" && screen) this.#screenOfCall.set(part, screen);
        screen = mediaIn(part.json).findLast((medium) => !/^(?:audio|video|app)/.test(medium.type)) ?? screen;
      }
      for (const call of message.toolCalls) {
        const result = this.#resultOfCall.get(call);
        if (result) this.#callerOfResult.set(result, message);
      }
    }
  }

  /**
   * Draws the request as it differs from another call's, and the reply.
   * @param {ModelRow | undefined} other
   * @param {Content} picker The control that chooses that call.
   */
  turn(other, picker) {
    const messages = (other && this.#changesSince(other)) ?? this.#wholeRequest();
    const request = [this.#options(other), this.#systemPrompt(other), this.#continuationNote(), messages];
    const since = other && this.#linkTo(other, `Since ${shortPath(other, this.#row)}`);
    const copy = copyButton("Copy", () => this.#requestJson());
    const reply = this.#reply();
    return [
      section("Request", !isEmpty(request) && make("div", "messages", request), since, picker, copy),
      section("Reply", !isEmpty(reply) && make("div", "messages", reply)),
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
    const { ending } = this.#row.model;
    const notice = (ending === "cut" || ending === "filtered") && make("p", "notice", ENDINGS[ending]);
    return [this.#replyMessages.map((message) => this.#message(message, { isReply: true })), notice];
  }

  #continuationNote() {
    if (!this.#conversations.continuedOnServer(this.#row)) return undefined;
    const sent = plural(this.#conversations.sent(this.#row).length, "message");
    return make("p", "caption note", `This request sent ${sent}. The server had kept the earlier ones.`);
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
      previous && this.#modelChange(previous),
      this.#option("Tools", "tools", previous),
      this.#option("Settings", "settings", previous),
      this.#option("Response format", "response_format", previous),
    ];
    return !isEmpty(options) && make("div", "request-fields", options);
  }

  /** @param {ModelRow} previous */
  #modelChange(previous) {
    if (previous.name === this.#row.name) return undefined;
    const makeChanges = () => this.#widgets.changes(previous.name, this.#row.name);
    const summary = ["Model", make("span", "preview", this.#row.name), tag("changed")];
    return this.#widgets.fold("request-field", summary, makeChanges, true);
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
    if (previous && withoutContinuation(json) !== withoutContinuation(before)) {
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
      : [this.#parts(message.role, parts, isReply), this.#sources(citationsIn(message.extras))];
    const status = original ? tag("changed") : isNew && tag("new");
    const speaker = message.speaker && make("b", "speaker", message.speaker);
    const caption = make("div", "caption", make("span", "role", message.role), speaker, status);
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
   * @param {string} role
   * @param {MessagePart[]} parts
   * @param {boolean} isReply
   */
  #parts(role, parts, isReply) {
    if (role === "context") return parts.map((part) => this.#widgets.text(part.text || part.json, "prose"));
    return (role === "assistant" ? withTextsJoined(parts) : parts).map((part) => this.#part(part, isReply));
  }

  /**
   * @param {MessagePart} part
   * @param {boolean} isReply
   * @returns {Content}
   */
  #part(part, isReply) {
    const makeText = () => this.#widgets.prose(part.text);
    switch (part.type) {
      case "text":
        return makeText();
      case "reasoning": {
        const summary = ["Reasoning", make("span", "preview", plural(part.text.length, "character"))];
        return this.#widgets.fold("reasoning", summary, makeText, this.#search.isIn(part.text));
      }
      case "refusal":
        return make("div", "notice refusal", make("b", "", "Refusal"), makeText());
      case "tool_call":
        return this.#toolCall(part, isReply);
      case "tool_call_response":
        return box(["Result", make("code", "", part.id)], this.#toolResult(part.json));
      default:
        return this.#attachment(part);
    }
  }

  /** @param {MessagePart} part */
  #attachment({ name, json }) {
    const members = membersOf(json);
    const address = textOf(members.get("uri") ?? members.get("path"));
    if (this.#search.isInJson(json)) return box(name, this.#widgets.value(json));
    if (address) return box([name, make("code", "", webLink(address, address))], this.#widgets.media(json));
    const isOnlyMedium = members.has("sha256") && mediaIn(json).length > 0;
    if (!isOnlyMedium) return box(name, this.#widgets.value(json));
    const extra = members.get("extra"); // such as a file's name, or the transcript of a spoken reply
    return [this.#widgets.media(json), this.#widgets.members(extra)];
  }

  /** @param {Citation[]} citations */
  #sources(citations) {
    if (citations.length === 0) return undefined;
    const items = citations.map(({ title, address, quote }) => {
      const shownAddress = title && address && make("code", "", address);
      const name = address ? webLink(address, title || address) : title;
      return make("li", "", name, shownAddress, quote && this.#widgets.text(quote, "prose quote"));
    });
    return make("div", "sources", make("div", "caption", "Sources"), make("ol", "", items));
  }

  /**
   * Draws a tool call's arguments beside its result or error. Of several attempts, the last counts.
   * @param {MessagePart} call
   * @param {boolean} isReply
   */
  #toolCall(call, isReply) {
    const conversations = this.#conversations;
    const attempts = isReply ? conversations.attemptsAfter(this.#row, call) : conversations.onlyAttempts(call);
    const toolRow = attempts.at(-1);
    const sentResult =
      this.#resultOfCall.get(call) ?? (isReply ? conversations.laterResult(this.#row, call) : undefined);
    const hasFailed = toolRow?.status === "error";
    const heading = make(
      "div",
      "tool-name",
      icon(hasFailed ? "error" : "tool"),
      make("b", "", call.name),
      make("code", "", call.id),
      attempts.length > 1 && make("span", "tag retried", `attempt ${attempts.length}`),
      toolRow && this.#linkTo(toolRow, `Go to the call · ${formatDuration(toolRow.ms)}`),
    );

    const columns = [column("Arguments", [this.#markedScreen(call), this.#widgets.value(call.json)])];
    const result = sentResult?.json ?? this.#values.json(toolRow?.output);
    if (result) columns.push(column("Result", this.#toolResult(result)));
    else if (toolRow?.error) columns.push(column("Error", this.#widgets.text(toolRow.error)));
    return make("div", hasFailed ? "tool-call error" : "tool-call", heading, make("div", "tool-columns", columns));
  }

  /**
   * Draws the screenshot that a computer call acts on, with the call's click marked. Other calls have none.
   * @param {MessagePart} call
   */
  #markedScreen(call) {
    const screen = this.#screenOfCall.get(call);
    if (!screen) return undefined;
    const gestures = gesturesOf(call, this.#values.json(this.#row.model.content.tools));
    return gestures.length > 0 && mediumFigure(screen, this.#widgets.runId, gestures);
  }

  /**
   * Draws a result, which may be a screenshot, or a list of parts such as a text and a picture.
   * @param {string} json
   */
  #toolResult(json) {
    if (this.#search.isInJson(json)) return this.#widgets.value(json);
    const isScreenshot = membersOf(json).get("type") === '"computer_screenshot"' && mediaIn(json).length > 0;
    if (isScreenshot) return this.#widgets.media(json);
    const items = json.startsWith("[") ? itemsOf(json) : [];
    const parts = items.every((item) => RESULT_PART.test(item)) ? items.map(parsePart) : [];
    if (parts.length === 0 || parts.some((part) => !part.text && !part.json)) return this.#widgets.value(json);
    return parts.map((part) => (part.text ? this.#widgets.value(JSON.stringify(part.text)) : this.#part(part, false)));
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
 * Tells whether two text messages share many of their words, or more than a third of the shorter one's lines.
 * @param {Message} original
 * @param {Message} message
 */
function isEditOf(original, message) {
  if (original.role !== message.role || !original.isOnlyText || !message.isOnlyText) return false;
  if (wordChanges(original.text, message.text)) return true;
  const originalLines = new Set(splitLines(original.text));
  const keptLines = splitLines(message.text).filter((line) => originalLines.has(line));
  return keptLines.join("").length > Math.min(original.text.length, message.text.length) / 3;
}

/**
 * Joins neighbouring texts, as a provider cuts a reply at each citation.
 * @param {MessagePart[]} parts
 */
function withTextsJoined(parts) {
  /** @type {MessagePart[]} */
  const joined = [];
  for (const part of parts) {
    const last = joined.at(-1);
    if (part.type === "text" && last?.type === "text")
      joined[joined.length - 1] = { ...last, text: last.text + part.text };
    else joined.push(part);
  }
  return joined;
}

/**
 * Returns an option without the id of the reply that the request goes on from, which differs at each turn.
 * @param {string | undefined} json
 */
function withoutContinuation(json = "{}") {
  if (!json.startsWith("{")) return json;
  return objectOf([...membersOf(json)].filter(([name]) => !CONTINUATION_SETTINGS.includes(name)));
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
 * @param {Content} heading
 * @param {Content} body
 */
function box(heading, body) {
  return make("div", "tool-call", make("div", "tool-name", heading), body);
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
export function shortPath(row, other) {
  return row.parent === other.parent ? row.step : `${row.parent.step}/${row.step}`;
}
