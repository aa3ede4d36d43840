// Reading JSON as text. JSON.parse would reorder keys such as "30" and "4", and round long numbers.

/** @typedef {{ text: string, className?: "key" | "string" | "number" }} StyledText */

/** A string, a punctuation mark, or a number or other word. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
/** A list or an object stays on one line if its contents have at most this many characters. */
const MAX_INLINE_LENGTH = 36;

/** @param {string} token */
function isOpening(token) {
  return token === "{" || token === "[";
}

/** @param {string} token */
function isClosing(token) {
  return token === "}" || token === "]";
}

/** @param {string} json */
export function isString(json) {
  return json[0] === '"';
}

/** @param {string} json */
export function isObject(json) {
  return json[0] === "{";
}

/** @param {string} json */
export function isListOrObject(json) {
  return isOpening(json[0]);
}

/**
 * Tells whether a text is the JSON of a list or an object.
 * @param {string} text
 */
export function holdsJson(text) {
  return isListOrObject(text.trimStart()) && isValidJson(text);
}

/** @param {string} text */
function isValidJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/**
 * Returns the JSON of each direct child of a list or an object. An object's keys and values alternate.
 * @param {string} json
 */
function childrenOf(json) {
  const children = [];
  let depth = 0;
  let start = 0;
  for (const match of json.matchAll(TOKEN)) {
    const token = match[0];
    if (token === "," || token === ":") continue;
    if (isClosing(token)) depth -= 1;
    else if (depth === 1) start = match.index;
    if (isOpening(token)) depth += 1;
    else if (depth === 1) children.push(json.slice(start, match.index + token.length));
  }
  return children;
}

/**
 * Returns the JSON of each item of a list.
 * Truncating or masking may have left another value in the list's place, which is then the only item.
 * @param {string | undefined} json
 */
export function itemsOf(json) {
  if (json === undefined || json === "null") return [];
  return json[0] === "[" ? childrenOf(json) : [json];
}

/**
 * Returns the JSON of each member of an object, by name and in order. Any other value has no members.
 * @param {string | undefined} json
 */
export function membersOf(json) {
  /** @type {Map<string, string>} */
  const members = new Map();
  if (json === undefined || !isObject(json)) return members;
  const children = childrenOf(json);
  for (let index = 0; index < children.length; index += 2) {
    members.set(textOf(children[index]), children[index + 1]);
  }
  return members;
}

/**
 * Returns the JSON of each child of a list or an object, after that of its name. In a list, each name is "".
 * @param {string} json
 * @returns {[name: string, value: string][]}
 */
export function entriesOf(json) {
  const children = childrenOf(json);
  if (!isObject(json)) return children.map((child) => ["", child]);
  const names = children.filter((_, index) => index % 2 === 0);
  return names.map((name, index) => [name, children[2 * index + 1]]);
}

/**
 * Returns the JSON of an object with these members.
 * @param {[name: string, json: string][]} members
 */
export function objectOf(members) {
  return `{${members.map(([name, json]) => `${JSON.stringify(name)}:${json}`).join(",")}}`;
}

/**
 * Returns a string's text, "" for null, and the JSON of any other value.
 * @param {string | undefined} json
 * @returns {string}
 */
export function textOf(json) {
  if (json === undefined || json === "null") return "";
  return isString(json) ? JSON.parse(json) : json;
}

/**
 * Returns a token as it is shown: a string keeps its quotes, and loses its escapes.
 * @param {string} token
 */
function unescaped(token) {
  return isString(token) && token.includes("\\") ? `"${textOf(token)}"` : token;
}

/**
 * Writes JSON on one line, otherwise spelled as `prettyPrint` spells it. A search looks in this form.
 * @param {string} json
 */
export function toOneLine(json) {
  if (isString(json)) return unescaped(json);
  return json.replace(TOKEN, (token) => (token === ":" || token === "," ? `${token} ` : unescaped(token)));
}

/**
 * Indents and colours JSON. A short list or object stays on one line.
 * @param {string} json
 */
export function prettyPrint(json) {
  const tokens = json.match(TOKEN) ?? [];
  /** @type {StyledText[]} */
  const pieces = [];
  /** For each list or object that is open, whether it has a line for each item. @type {boolean[]} */
  const isMultiline = [];
  const newLine = () => `\n${"  ".repeat(isMultiline.length)}`;
  for (const [index, token] of tokens.entries()) {
    if (isOpening(token)) {
      isMultiline.push(!fitsOneLine(tokens, index));
      pieces.push({ text: isMultiline.at(-1) ? token + newLine() : token });
    } else if (isClosing(token)) {
      const wasMultiline = isMultiline.pop();
      pieces.push({ text: wasMultiline ? newLine() + token : token });
    } else if (token === ",") {
      pieces.push({ text: isMultiline.at(-1) ? `,${newLine()}` : ", " });
    } else if (token === ":") {
      pieces.push({ text: ": " });
    } else if (isString(token)) {
      const text = unescaped(token).replaceAll("\n", `${newLine()}  `);
      pieces.push({ text, className: tokens[index + 1] === ":" ? "key" : "string" });
    } else {
      pieces.push({ text: token, className: "number" });
    }
  }
  return pieces;
}

/** @param {StyledText[]} pieces */
export function plainText(pieces) {
  return pieces.map((piece) => piece.text).join("");
}

/**
 * @param {string[]} tokens
 * @param {number} opening The index of the token that opens a list or an object.
 */
function fitsOneLine(tokens, opening) {
  let length = 0;
  for (let index = opening + 1; length <= MAX_INLINE_LENGTH && index < tokens.length; index += 1) {
    const token = tokens[index];
    if (isClosing(token)) return true;
    if (isOpening(token) || token.includes("\\n")) return false;
    length += token.length + 1;
  }
  return false;
}
