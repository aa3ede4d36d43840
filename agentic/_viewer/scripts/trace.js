// The trace that trace.py has sent, with what follows from its rows: the tree, own times and totals.

const OPEN_STATUSES = ["running", "killed", "unfinished"];

const tokensOf = (usage) => (usage ? usage.input_tokens + usage.output_tokens : 0);

class Trace {
  constructor(data) {
    Object.assign(this, data);
    this.values = new Values(data.parts);
    this.functions = data.functions.map(([name, kind, doc, code]) => {
      return { name, kind, doc, code: code && `${code[1]}:${code[2]}` };
    });
    this.rows = data.rows.map((sent, index) => new Row(sent, index, this));
    this.tops = [];
    this.#link();
    this.#addUp();
    this.modelCalls = this.rows.filter((row) => row.model).sort((a, b) => a.start - b.start);
    this.toolCalls = Map.groupBy(
      this.rows.filter((row) => row.tool_call_id),
      (row) => row.tool_call_id,
    );
    this.errors = this.rows.filter((row) => row.is_origin);
    this.stopped = this.rows.filter((row) => row.isOpen && !row.children.some((child) => child.isOpen));
    this.ms = this.rows.reduce((latest, row) => Math.max(latest, row.start + row.ms), 0);
    this.depth = this.rows.reduce((deepest, row) => Math.max(deepest, row.depth), 0);
    this.hasProcesses = new Set(this.processes.map((process) => process.label)).size > 1;
  }

  /** The row with this path. */
  at(path) {
    return this.rows.find((row) => path.endsWith(row.step) && row.path === path);
  }

  /** The rows come parents first. */
  #link() {
    const line = [];
    for (const row of this.rows) {
      row.parent = line[row.depth - 1];
      line[row.depth] = row;
      (row.parent?.children ?? this.tops).push(row);
      row.process ??= row.parent.process;
      row.path = row.parent ? `${row.parent.path}/${row.step}` : row.step;
      if (row.status === "running") {
        row.status = row.process.open_status;
        row.ms = Math.max(row.process.last_seen - row.start, 0);
      }
    }
  }

  #addUp() {
    for (const row of this.rows.toReversed()) {
      row.end = row.children.at(-1)?.end ?? row.index + 1;
      row.ownMs = row.children.length ? ownTime(row) : row.ms;
      if (row.parent) row.parent.knownCost += row.knownCost;
    }
  }
}

/** A call or a model call. rows.py describes the fields that are sent. */
class Row {
  constructor(sent, index, trace) {
    Object.assign(this, sent);
    this.index = index;
    this.children = [];
    this.status = sent.status ?? "success";
    this.function = trace.functions[sent.function];
    this.process = trace.processes[sent.process];
    /** The sum of the prices that are known, of it and all below it. */
    this.knownCost = sent.own_usage?.cost ?? 0;
  }

  get name() {
    return this.model ? this.model.name || "model" : this.function.name;
  }

  get kind() {
    return this.model ? "model" : this.function.kind;
  }

  get isOpen() {
    return OPEN_STATUSES.includes(this.status);
  }
}

/** A row's time while nothing below it ran. Concurrent children's time counts once. */
function ownTime(row) {
  let covered = 0;
  let reached = row.start;
  for (const child of row.children.toSorted((a, b) => a.start - b.start)) {
    const end = Math.min(child.start + child.ms, row.start + row.ms);
    covered += Math.max(end - Math.max(child.start, reached), 0);
    reached = Math.max(reached, end);
  }
  return Math.max(row.ms - covered, 0);
}

/** The cost of these rows with all below them. Where a price is unknown, it says so. */
function costOf(rows) {
  const spenders = rows.filter((row) => row.usage);
  if (!spenders.length) return "";
  if (spenders.every((row) => typeof row.usage.cost === "number")) {
    return dollars(spenders.reduce((sum, row) => sum + row.usage.cost, 0));
  }
  const known = spenders.reduce((sum, row) => sum + row.knownCost, 0);
  return known ? `≥${dollars(known)}` : "?";
}
