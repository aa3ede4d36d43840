// Reading JSON as text. JSON.parse would reorder keys such as "30" and "4", and round long numbers.

/** A text, a mark of punctuation, or a number or other word. */
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s{}[\],:"]+/g;
const ONE_LINE = 36;

const isOpening = (token) => token === "{" || token === "[";
const isClosing = (token) => token === "}" || token === "]";

/** The JSON of what is directly in a list or an object. An object's keys and values alternate. */
function childrenOf(json) {
  const children = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (token === "," || token === ":") continue;
    if (isClosing(token)) depth -= 1;
    else if (depth === 1) start = index;
    if (isOpening(token)) depth += 1;
    else if (depth === 1) children.push(json.slice(start, index + token.length));
  }
  return children;
}

/** The items of a list. A cut or a mask may have left something else in its place, which is then the only item. */
function itemsOf(json) {
  if (json === undefined || json === "null") return [];
  return json[0] === "[" ? childrenOf(json) : [json];
}

/** The members of an object, in order. Anything else has none. */
function membersOf(json) {
  const children = json?.[0] === "{" ? childrenOf(json) : [];
  const members = new Map();
  for (let at = 0; at < children.length; at += 2) members.set(JSON.parse(children[at]), children[at + 1]);
  return members;
}

/** A text as itself, null as nothing, and anything else as its JSON. */
function textOf(json) {
  if (json === undefined || json === "null") return "";
  return json[0] === '"' ? JSON.parse(json) : json;
}

/** Whether a text is the JSON of a list or an object. */
function isContainer(text) {
  try {
    return isOpening(text[0]) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}

/** One token as it is shown: a text keeps its quotes, and loses its escapes. */
function unescaped(token) {
  return token[0] === '"' && token.includes("\\") ? `"${JSON.parse(token)}"` : token;
}

/** JSON on one line, spelled as `laidOut` spells it. A search looks in this. */
function flattened(json) {
  if (json[0] === '"') return unescaped(json);
  return json.replace(TOKEN, (token) => (token === ":" || token === "," ? `${token} ` : unescaped(token)));
}

/** JSON for reading, as pieces of text with a class each. A short list or object stays on one line. */
function laidOut(json) {
  const tokens = json.match(TOKEN);
  const pieces = [];
  const isBroken = []; // for each list or object that is open, whether it has a line for each item
  const newLine = () => `\n${"  ".repeat(isBroken.length)}`;
  tokens.forEach((token, at) => {
    if (isOpening(token)) {
      isBroken.push(!fitsOneLine(tokens, at));
      pieces.push(["", isBroken.at(-1) ? token + newLine() : token]);
    } else if (isClosing(token)) {
      pieces.push(["", isBroken.pop() ? newLine() + token : token]);
    } else if (token === "," || token === ":") {
      pieces.push(["", token + (token === "," && isBroken.at(-1) ? newLine() : " ")]);
    } else if (token[0] === '"') {
      pieces.push([tokens[at + 1] === ":" ? "key" : "string", unescaped(token).replaceAll("\n", `${newLine()}  `)]);
    } else {
      pieces.push(["number", token]);
    }
  });
  return pieces;
}

function fitsOneLine(tokens, opening) {
  let room = ONE_LINE;
  for (let at = opening + 1; room >= 0 && at < tokens.length; at += 1) {
    if (isClosing(tokens[at])) return true;
    if (isOpening(tokens[at]) || tokens[at].includes("\\n")) return false;
    room -= tokens[at].length + 1;
  }
  return false;
}
