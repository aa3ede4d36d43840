// Which rows of a trace match a search.

import { isModelCall } from "#run/trace.js";
import { hashToPath } from "#shared/addresses.js";

/** @import { Marks, Value } from "#data.js" */
/** @import { Conversations } from "#run/messages.js" */
/** @import { ModelRow, Row, Trace } from "#run/trace.js" */
/** @import { Search } from "#shared/search.js" */

/**
 * Returns the row that the query names, if the query is a call's path or address.
 * @param {Search} search
 * @param {Trace} trace
 */
export function namedRow(search, trace) {
  const query = search.query.trim();
  const row = trace.rowAt(query);
  if (row || !query.includes("#")) return row;
  return trace.rowAt(hashToPath(query.slice(query.indexOf("#"))));
}

/**
 * Returns the rows that have the query in anything that their details show.
 * @param {Search} search
 * @param {Trace} trace
 * @param {Conversations} conversations
 */
export function matchingRows(search, trace, conversations) {
  if (!search.query) return [];
  const named = namedRow(search, trace);
  const isInValue = trace.values.matcher(search.isIn);
  const turnLabel = /^turn \d+$/i.exec(search.query.trim())?.[0].toLowerCase();
  const functions = new Set(trace.functions.filter((each) => [each.name, each.doc, each.location].some(search.isIn)));
  return trace.rows.filter(
    (row) =>
      row === named ||
      (turnLabel && isModelCall(row) && conversations.turns.label(row) === turnLabel) ||
      (row.function && functions.has(row.function)) ||
      isInPath(search, row) ||
      isInFields(search, row) ||
      isInValue(row.args) ||
      isInValue(row.output) ||
      (row.marks && isInMarks(search, row.marks)) ||
      (isModelCall(row) && isInModelCall(search, row, isInValue, conversations)),
  );
}

/**
 * A piece of a path matches only if it reaches into the row's own step. Otherwise all descendants would match too.
 * @param {Search} search
 * @param {Row} row
 */
function isInPath(search, row) {
  if (!search.query.includes("/")) return search.isIn(row.step);
  const reach = row.step.length + search.query.length;
  return search.isIn(row.path.slice(-reach));
}

/**
 * @param {Search} search
 * @param {Row} row
 */
function isInFields(search, row) {
  return (
    search.isIn(row.error) ||
    search.isIn(row.stack) ||
    search.isIn(row.toolCallId) ||
    search.isInJson(row.session) ||
    (row.startsProcess && search.isIn(row.process.label)) ||
    row.spanId === search.query // only the whole id, as any short number is part of some id
  );
}

/**
 * @param {Search} search
 * @param {Marks} marks
 */
function isInMarks(search, marks) {
  return (
    search.isInJson(marks.annotations) ||
    marks.logs.some((line) => [line.level, line.logger, line.message].some(search.isIn)) ||
    marks.scores.some((score) => [score.name, String(score.value), score.comment].some(search.isIn))
  );
}

/**
 * @param {Search} search
 * @param {ModelRow} row
 * @param {(value: Value | undefined) => boolean} isInValue
 * @param {Conversations} conversations
 */
function isInModelCall(search, row, isInValue, conversations) {
  const { name, facts, content } = row.model;
  if (search.isIn(name) || facts.some(([, fact]) => search.isIn(fact))) return true;
  if ([content.tools, content.settings, content.response_format].some(isInValue)) return true;
  if (!Object.values(content).some(isInValue)) return false;
  // The JSON of a message also has words that nobody said, such as "role".
  const messages = [conversations.system(row), ...conversations.sent(row), ...conversations.reply(row)];
  return messages.some((message) => message.matches(search));
}
