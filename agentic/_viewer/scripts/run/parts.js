// The parts of a message. A provider's own blocks, such as a computer call, are read as the kind of part that they are.

import { isObject, itemsOf, membersOf, objectOf, textOf } from "#shared/json.js";

/**
 * @typedef {object} MessagePart A text, a tool call, a tool's result or an attachment. Unused fields are "".
 * @property {"text" | "reasoning" | "refusal" | "tool_call" | "tool_call_response" | "attachment"} type
 * @property {string} id The id that a tool call and its result share.
 * @property {string} name The name of the tool that is called, or what an attachment is.
 * @property {string} text The content of a text, of reasoning or of a refusal.
 * @property {string} json The content of any other part.
 * @property {string} [extra] The provider's own fields, as JSON.
 */

/** @typedef {{ title: string, address: string, quote: string }} Citation Unknown fields are "". */

const PROVIDERS_CALL = /_call$|_tool_use$|_approval_request$/;
const PROVIDERS_RESULT = /_output$|_tool_result$|_approval_response$/;
const ID_FIELDS = ["call_id", "tool_use_id", "approval_request_id", "id"];
/** The members of a provider's block that stand for all of it, if it has no others. */
const MAIN_FIELDS = ["action", "actions", "input", "arguments", "operation", "output", "content"];
const MODALITIES = new Map([
  ["image", "Picture"],
  ["audio", "Audio"],
  ["video", "Video"],
]);
const EMPTY = { id: "", name: "", text: "", json: "" };

/**
 * @param {string} json
 * @returns {MessagePart}
 */
export function parsePart(json) {
  if (!isObject(json)) return { ...EMPTY, type: "text", text: textOf(json) };
  const members = membersOf(json);
  const type = textOf(members.get("type"));
  const part = { ...EMPTY, id: textOf(members.get("id")), extra: members.get("extra") };
  switch (type) {
    case "text":
    case "reasoning":
      return { ...part, type, text: textOf(members.get("content")) || textOf(members.get("text")) };
    case "tool_call":
      return { ...part, type, name: textOf(members.get("name")), json: members.get("arguments") ?? "{}" };
    case "tool_call_response":
      return { ...part, type, json: members.get("response") ?? "null" };
    case "other":
      return { ...parseProvidersBlock(members.get("value") ?? "null"), extra: part.extra };
    default: {
      const kind = textOf(members.get("modality")) || type;
      return { ...EMPTY, type: "attachment", name: MODALITIES.get(kind) ?? asTitle(kind), json };
    }
  }
}

/**
 * @param {string} json
 * @returns {MessagePart}
 */
function parseProvidersBlock(json) {
  const members = membersOf(json);
  const type = textOf(members.get("type"));
  if (type === "refusal") return { ...EMPTY, type, text: textOf(members.get("refusal")) };
  const id = ID_FIELDS.map((field) => textOf(members.get(field))).find(Boolean) ?? "";
  if (PROVIDERS_CALL.test(type)) {
    const name = textOf(members.get("name")) || type.replace(/_call$/, "");
    return { ...EMPTY, type: "tool_call", id, name, json: contentOf(members) };
  }
  if (PROVIDERS_RESULT.test(type)) return { ...EMPTY, type: "tool_call_response", id, json: contentOf(members) };
  const [firstName = ""] = members.keys(); // Gemini and Bedrock name a block by its only member
  return { ...EMPTY, type: "attachment", name: asTitle(type || firstName), json };
}

/**
 * Returns the JSON of a provider's call or result, without the members that only identify it or say nothing.
 * @param {Map<string, string>} members
 */
function contentOf(members) {
  const content = [...members].filter(([name, json]) => {
    const isLabel = name === "type" || name === "name" || ID_FIELDS.includes(name);
    return !isLabel && json !== "[]" && !(name === "status" && json === '"completed"');
  });
  return content.length === 1 && MAIN_FIELDS.includes(content[0][0]) ? content[0][1] : objectOf(content);
}

/**
 * Writes "executableCode" or "executable_code" as "Executable code".
 * @param {string} name
 */
function asTitle(name) {
  const words = name.replace(/_|(?<=[a-z])(?=[A-Z])/g, " ").toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1) || "Attachment";
}

/**
 * Returns the sources that the providers' own fields cite, each once.
 * @param {string[]} extras As JSON.
 * @returns {Citation[]}
 */
export function citationsIn(extras) {
  const lists = extras.map(membersOf).flatMap((extra) => {
    const ofGemini = membersOf(extra.get("citationMetadata"));
    const grounding = membersOf(extra.get("groundingMetadata")).get("groundingChunks");
    const own = [extra.get("annotations"), extra.get("citations")];
    return [...own, grounding, ofGemini.get("citations"), ofGemini.get("citationSources")];
  });
  const citations = lists.flatMap(itemsOf).map(parseCitation);
  const telling = citations.filter(({ title, address, quote }) => title || address || quote);
  return [...new Map(telling.map((citation) => [JSON.stringify(citation), citation])).values()];
}

/** @param {string} json */
function parseCitation(json) {
  const outer = membersOf(json);
  // Several providers put the fields one level down, as in `url_citation` or `web`.
  const inner = [...outer.values()].flatMap((member) => [...membersOf(itemsOf(member).at(0))]);
  const fields = new Map([...inner, ...outer]);
  /** @param {string[]} names */
  const first = (...names) => names.map((name) => textOf(fields.get(name))).find(Boolean) ?? "";
  return {
    title: first("title", "document_title", "filename", "file_id"),
    address: isObject(json) ? first("url", "uri", "source") : textOf(json),
    quote: first("cited_text", "text"),
  };
}
