// Finding a text in a trace, and marking it on the page.

const MAX_MARKS = 500;

class Search {
  constructor(query = "") {
    this.query = query;
    const escaped = visible(query).replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    // A value is searched on one line and shown on several, so any white space stands for any other.
    this.pattern = new RegExp(escaped.replace(/(?<=\S)\s+/g, "\\s+"), "iu");
  }

  /** Where a text first has the query, or -1. */
  indexIn(text) {
    if (!this.query || !text) return -1;
    return (this.pattern.source.includes("\\\\") ? visible(text) : text).search(this.pattern);
  }

  isIn = (text) => this.indexIn(text) >= 0;

  isInJson = (json) => Boolean(this.query) && json !== undefined && this.isIn(flattened(json));

  isInMessage = (message) => this.isIn(message.text) || message.extras.some(this.isInJson);

  /** The row that the query names, if it is a path or an address. */
  namedRow(trace) {
    const query = this.query.trim();
    return trace.at(query) ?? (query.includes("#") ? trace.at(pathIn(query.slice(query.indexOf("#")))) : undefined);
  }

  rows(trace, conversations) {
    if (!this.query) return [];
    const named = this.namedRow(trace);
    const inValue = trace.values.finder(this.isIn);
    const functions = new Set(trace.functions.filter(({ name, doc, code }) => [name, doc, code].some(this.isIn)));
    return trace.rows.filter(
      (row) =>
        row === named ||
        functions.has(row.function) ||
        this.#isInPath(row) ||
        this.#isInFacts(row) ||
        inValue(row.args) ||
        inValue(row.output) ||
        (row.marks && this.#isInMarks(row.marks)) ||
        (row.model && this.#isInModelCall(row, inValue, conversations)),
    );
  }

  /** A piece of a path leads to the calls whose own step it reaches, and not to all below them. */
  #isInPath(row) {
    return this.isIn(this.query.includes("/") ? row.path.slice(-row.step.length - this.query.length) : row.step);
  }

  #isInFacts(row) {
    const startsProcess = row.process !== row.parent?.process;
    return (
      this.isIn(row.error) ||
      this.isIn(row.stack) ||
      this.isIn(row.tool_call_id) ||
      this.isInJson(row.session) ||
      (startsProcess && this.isIn(row.process.label)) ||
      row.span === this.query // any short number is part of some id
    );
  }

  #isInMarks({ annotations, logs, scores }) {
    return (
      this.isInJson(annotations) ||
      logs.some((line) => [line.level, line.logger, line.message].some(this.isIn)) ||
      scores.some((score) => [score.name, String(score.value), score.comment].some(this.isIn))
    );
  }

  #isInModelCall(row, inValue, conversations) {
    const { name, facts, content } = row.model;
    if (this.isIn(name) || facts.some(([, fact]) => this.isIn(fact))) return true;
    if ([content.tools, content.settings, content.response_format].some(inValue)) return true;
    if (!Object.values(content).some(inValue)) return false;
    // The JSON of a message also has words that nobody said, such as "role".
    const messages = [conversations.system(row), ...conversations.request(row), ...conversations.answer(row)];
    return messages.some(this.isInMessage);
  }

  /** Marks the query in an element, even where it runs over several text nodes. */
  mark(element) {
    if (!this.query) return;
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    const nodes = [];
    while (walker.nextNode()) nodes.push(walker.currentNode);
    const hits = [];
    for (const hit of element.textContent.matchAll(new RegExp(this.pattern, "giu"))) {
      if (hits.push([hit.index, hit.index + hit[0].length]) === MAX_MARKS) break;
    }
    let position = 0;
    for (const node of nodes) {
      const [start, end] = [position, position + node.length];
      position = end;
      if (node.parentElement.closest("mark, button, h3, dt, .caption")) continue;
      for (const [first, last] of hits.filter((hit) => hit[0] < end && hit[1] > start).reverse()) {
        const range = new Range();
        range.setStart(node, Math.max(first, start) - start);
        range.setEnd(node, Math.min(last, end) - start);
        range.surroundContents(make("mark"));
      }
    }
  }
}

/** The end of a call's address. */
function hashOf(path) {
  return `#${encodeURIComponent(path).replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
}

function pathIn(hash) {
  try {
    return decodeURIComponent(hash.slice(1));
  } catch {
    return hash.slice(1); // a % that was typed by hand
  }
}
