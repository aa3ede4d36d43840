// The top of a run's page: the name, totals and notices of the whole trace.

import { compareAddress, listAddress, runAddress } from "#shared/addresses.js";
import { byId, escapeControls, figure, fill, link, make, PLACE, statusBadge, withTooltip } from "#shared/dom.js";
import { membersOf, textOf } from "#shared/json.js";
import { formatCount, formatDuration, formatPositive, formatScore, formatTime, plural } from "#shared/numbers.js";
import { formatTokens, formatUsageCost, usageNote } from "#shared/usage.js";

/** @import { Trace } from "#run/trace.js" */

const SHORT_ID_LENGTH = 8;
const MAX_SCORES = 6;
const MAX_KILLED_NOTICES = 3;

/** @param {Trace} trace */
export function drawHeader(trace) {
  document.title = escapeControls(`${trace.name} · ${trace.status}`);
  fill(byId("name"), trace.name);
  fill(byId("status"), statusBadge(trace.status));
  const started = trace.startTime > 0 && make("span", "", formatTime(trace.startTime));
  fill(byId("about"), started, make("code", "", trace.id));
  fill(byId("totals"), totalFigures(trace), rerunFigures(trace), sessionFigures(trace), scoreFigures(trace));
  const notices = [...trace.notices, ...killedNotices(trace)].map((text) => make("p", "notice", text));
  fill(byId("notices"), notices);
}

/** @param {Trace} trace */
export function totalFigures(trace) {
  const { ms, calls, errors, usage } = trace.totals;
  const usages = [usage];
  const cost = formatUsageCost(usages, usage?.known_cost ?? 0).replace("?", "unknown");
  return [
    figure("Took", formatDuration(ms)),
    figure("Calls", formatCount(calls)),
    figure("Model calls", formatPositive(trace.modelCalls.length)),
    figure("Tokens", formatTokens(usages, formatCount).replace("?", "unknown")),
    figure("Cost", cost && withTooltip(make("span", "", cost), usageNote(usages))),
    figure("Errors", formatPositive(errors), "error"),
    figure("Processes", trace.processCount > 1 && formatCount(trace.processCount)),
    figure("Note", usage?.cost === null && usageNote(usages), "note"),
  ];
}

/** @param {Trace} trace */
function rerunFigures({ id, recoveredId, forkedId }) {
  return [
    linkedFigure("Recovers", recoveredId.slice(0, SHORT_ID_LENGTH), runAddress(recoveredId)),
    linkedFigure("Fork of", forkedId.slice(0, SHORT_ID_LENGTH), compareAddress(forkedId, id)),
  ];
}

/** @param {Trace} trace */
function sessionFigures(trace) {
  const fields = membersOf(trace.rows.find((row) => row.session)?.session);
  const session = textOf(fields.get("id"));
  const user = textOf(fields.get("user"));
  return [
    linkedFigure("Session", session, listAddress({ session })),
    linkedFigure("User", user, listAddress({ user })),
  ];
}

/**
 * Makes a figure, or nothing if the text is empty. On the server, the text is a link.
 * @param {string} label
 * @param {string} text
 * @param {string} address
 */
function linkedFigure(label, text, address) {
  if (!text) return undefined;
  return figure(label, PLACE === "server" ? link("", address, text) : text, "mark");
}

/**
 * Of several scores with one name, the latest counts.
 * @param {Trace} trace
 */
function scoreFigures(trace) {
  const scores = trace.rows.flatMap((row) => row.marks?.scores ?? []);
  scores.sort((a, b) => a.time - b.time);
  const latest = new Map(scores.map((score) => [score.name, score.value]));
  const figures = [...latest].slice(0, MAX_SCORES).map(([name, value]) => {
    const element = figure(name, formatScore(value), "mark");
    return element && withTooltip(element, `${name}: ${value}`);
  });
  return [figures, latest.size > MAX_SCORES && figure("Other scores", formatCount(latest.size - MAX_SCORES), "mark")];
}

/**
 * Returns a sentence for each process that was killed, which says when and in which call.
 * @param {Trace} trace
 */
function killedNotices(trace) {
  const killed = trace.openLeaves.filter((row) => row.status === "killed");
  const byProcess = Map.groupBy(killed, (row) => row.process);
  return [...byProcess].slice(0, MAX_KILLED_NOTICES).map(([process, rows]) => {
    const subject = trace.processCount > 1 ? `The process ${process.label}` : "The process";
    const time = formatTime(trace.startTime + process.last_seen / 1000);
    const others = rows.length > 1 ? ` and ${plural(rows.length - 1, "other call")}` : "";
    return `${subject} stopped after ${time}, in ${rows[0].path}${others}.`;
  });
}
