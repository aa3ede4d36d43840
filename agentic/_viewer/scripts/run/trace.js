// The trace that trace.py has sent, with what follows from its rows: the tree, own times and totals.

import { rememberMarkdown } from "#run/markdown.js";
import { Values } from "#run/values.js";
import { sum } from "#shared/numbers.js";
import { formatUsageCost } from "#shared/usage.js";

/** @import { FunctionData, FunctionKind, ModelCall, Process, RowData, Status, TraceData } from "#data.js" */

/** @typedef {{ name: string, kind: FunctionKind, doc: string, location: string }} TracedFunction */
/** @typedef {Row & { model: ModelCall, parent: Row }} ModelRow The row of a model call, which is never a root. */

/** @type {Status[]} */
const OPEN_STATUSES = ["running", "killed", "unfinished"];

/** One state of a trace. Each update of a live run makes a new `Trace`, with new rows. */
export class Trace {
  /**
   * @param {TraceData} data
   * @param {string} servedId The id by which the server knows it.
   */
  constructor(data, servedId = "") {
    this.servedId = servedId;
    this.name = data.name;
    this.status = data.status;
    this.totals = data.totals;
    this.id = data.trace_id;
    this.startTime = data.start_time;
    this.recoveredId = data.recovers;
    this.forkedId = data.forks ?? "";
    this.notices = data.notices;
    this.findings = data.findings ?? [];
    rememberMarkdown(data.markdown ?? []);
    this.values = new Values(data.parts);
    this.functions = data.functions.map(readFunction);
    this.processCount = new Set(data.processes.map((process) => process.label)).size;

    /** All rows, depth first. */
    this.rows = readRows(data, this.functions);
    this.roots = this.rows.filter((row) => !row.parent);
    /** The row at which the trace's failure began. */
    this.failureCause = data.opening === null ? undefined : this.rows[data.opening];
    /** The rows in which an error arose. */
    this.errors = this.rows.filter((row) => row.isErrorOrigin);
    /** The innermost rows that have not ended: where the run is, or where it stopped. */
    this.openLeaves = this.rows.filter((row) => row.isOpen && !row.children.some((child) => child.isOpen));
    /** The model calls, in the order in which they started. */
    this.modelCalls = this.rows.filter(isModelCall).sort(byStart);
    const toolRows = this.rows.filter((row) => row.toolCallId);
    this.rowsByToolCallId = Map.groupBy(toolRows, (row) => row.toolCallId);

    this.ms = this.rows.reduce((latest, row) => Math.max(latest, row.end), 0);
    this.maxDepth = this.rows.reduce((deepest, row) => Math.max(deepest, row.depth), 0);
  }

  /** @param {string} path */
  rowAt(path) {
    // Comparing the last step first is faster.
    return this.rows.find((row) => path.endsWith(row.step) && row.path === path);
  }
}

/** A call or a model call. `RowData` describes the fields that are sent. */
export class Row {
  /** @type {Row[]} */
  children = [];

  /**
   * @param {RowData} data
   * @param {number} index Its position in `Trace.rows`.
   * @param {Row | undefined} parent
   * @param {Process} process
   * @param {TracedFunction | undefined} tracedFunction
   */
  constructor(data, index, parent, process, tracedFunction) {
    this.index = index;
    this.parent = parent;
    this.process = process;
    this.function = tracedFunction;
    this.step = data.step;
    this.path = pathBelow(parent, data.step);
    this.depth = data.depth;
    this.start = data.start;
    this.ms = data.ms;
    this.status = data.status ?? "success";
    this.spanId = data.span;
    this.args = data.args;
    this.output = data.output;
    this.error = data.error;
    this.stack = data.stack;
    this.isErrorOrigin = data.is_origin;
    this.usage = data.usage;
    this.ownUsage = data.own_usage;
    this.session = data.session;
    this.marks = data.marks;
    this.toolCallId = data.tool_call_id;
    this.isReused = data.is_reused;
    this.divergence = data.diverged;
    this.model = data.model;
    if (data.status === "running") {
      this.status = process.open_status;
      this.ms = Math.max(process.last_seen - data.start, 0);
    }

    // `readRows` corrects these three for a row that has children.
    /** The index after that of its last descendant. */
    this.subtreeEnd = index + 1;
    /** The time during which none of its children ran. */
    this.ownMs = this.ms;
    /** The sum of the costs that are known, its own and its descendants'. */
    this.knownCost = data.own_usage?.known_cost ?? 0;
  }

  get name() {
    return this.function ? this.function.name : this.model?.name || "model";
  }

  get kind() {
    return this.function ? this.function.kind : "model";
  }

  get end() {
    return this.start + this.ms;
  }

  /** Its status or, for a reply that is no whole answer, the reason. */
  get outcome() {
    return (this.status === "success" && this.model?.ending) || this.status;
  }

  /** Whether the call has not ended. */
  get isOpen() {
    return OPEN_STATUSES.includes(this.status);
  }

  /** Whether it is a root, or ran in another process than its parent. */
  get startsProcess() {
    return this.process !== this.parent?.process;
  }
}

/**
 * @param {Row} row
 * @returns {row is ModelRow}
 */
export function isModelCall(row) {
  return row.model !== undefined;
}

/**
 * Writes the cost of some rows with their descendants, as `formatUsageCost` does.
 * @param {Pick<Row, "usage" | "knownCost">[]} rows
 */
export function formatCost(rows) {
  const usages = rows.map((row) => row.usage);
  return formatUsageCost(usages, sum(rows.map((row) => row.knownCost)));
}

/**
 * @param {FunctionData} data
 * @returns {TracedFunction}
 */
function readFunction([name, kind, doc, code]) {
  if (!code) return { name, kind, doc, location: "" };
  const [, file, line] = code;
  return { name, kind, doc, location: `${file}:${line}` };
}

/**
 * Makes the rows, and links them into a tree.
 * @param {TraceData} data
 * @param {TracedFunction[]} functions
 */
function readRows(data, functions) {
  /** @type {Row[]} */
  const latestAtDepth = [];
  const rows = data.rows.map((rowData, index) => {
    const parent = latestAtDepth[rowData.depth - 1];
    const process = rowData.process === undefined ? parent.process : data.processes[rowData.process];
    const tracedFunction = rowData.function === undefined ? undefined : functions[rowData.function];
    const row = new Row(rowData, index, parent, process, tracedFunction);
    parent?.children.push(row);
    latestAtDepth[row.depth] = row;
    return row;
  });

  // Backwards, so that children come before their parent.
  for (const row of rows.toReversed()) {
    const lastChild = row.children.at(-1);
    if (lastChild) {
      row.subtreeEnd = lastChild.subtreeEnd;
      row.ownMs = ownTime(row);
    }
    if (row.parent) row.parent.knownCost += row.knownCost;
  }
  return rows;
}

/**
 * @param {Row | undefined} parent
 * @param {string} step
 * @returns {string}
 */
function pathBelow(parent, step) {
  return parent ? `${parent.path}/${step}` : step;
}

/**
 * Returns the time during which none of a row's children ran. Children that overlap count once.
 * @param {Row} row
 */
function ownTime(row) {
  let covered = 0;
  let coveredUntil = row.start;
  for (const child of row.children.toSorted(byStart)) {
    const start = Math.max(child.start, coveredUntil);
    const end = Math.min(child.end, row.end);
    covered += Math.max(end - start, 0);
    coveredUntil = Math.max(coveredUntil, end);
  }
  return Math.max(row.ms - covered, 0);
}

/**
 * @param {Row} a
 * @param {Row} b
 */
function byStart(a, b) {
  return a.start - b.start;
}
