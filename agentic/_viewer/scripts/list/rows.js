// The table rows of the list of runs: a session, a run, and a search's hit in a run.

import { listAddress, runAddress } from "#shared/addresses.js";
import { button, escapeControls, findAll, icon, link, make, statusBadge, withTooltip } from "#shared/dom.js";
import {
  formatCount,
  formatDuration,
  formatPositive,
  formatScore,
  formatShortCount,
  formatTime,
  plural,
} from "#shared/numbers.js";
import { addressOf } from "#shared/place.js";
import { Search } from "#shared/search.js";
import { formatTokens, formatUsageCost, usageNote } from "#shared/usage.js";

/** @import { Hit, Run, ScoreValue, Session, Totals } from "#data.js" */

/**
 * @param {Session} session
 * @param {boolean} isExpanded
 * @param {() => void} onToggle
 */
export function sessionRow(session, isExpanded, onToggle) {
  const toggle = asRowAction(button("quiet", [icon("chevron"), "Session"], onToggle), `session ${session.session}`);
  toggle.ariaExpanded = String(isExpanded);
  toggle.ariaLabel = escapeControls(`Session ${session.session}`);
  const name = make("b", "", filterLink("session", session.session, ""));
  const facts = [
    plural(session.count, "turn"),
    session.failed > 0 && `${formatCount(session.failed)} failed`,
    session.count > session.runs.length && `the last ${session.runs.length} are below`,
  ];
  const firstRun = session.runs[0];
  return make(
    "tr",
    "session",
    make("td", "choice"),
    make("td", "status", toggle),
    make("td", "run", name, make("span", "preview", facts.filter(Boolean).join(" · "))),
    make("td", "marks", make("div", "", userLinks(firstRun))),
    make("td", "started", formatTime(firstRun.start_time)),
    totalsCells(session),
  );
}

/**
 * @param {Run} run
 * @param {boolean} isInSession Whether it stands below a session's row, which shows the user and the session.
 * @param {string} query
 */
export function runRow(run, isInSession, query) {
  const name = asRowAction(link("", addressOf(run, query), run.name || "(no name)"), run.id);
  const choice = make("input");
  choice.type = "checkbox";
  choice.value = run.id;
  choice.ariaLabel = escapeControls(`Choose ${run.name}`);
  const processes = run.processes > 1 && make("span", "tag", `${run.processes} processes`);
  const recovered = run.is_recovered && make("span", "tag", "recovered");
  const marks = [
    run.scores.map(([score, value]) => scoreTag(score, value)),
    !isInSession && userLinks(run),
    !isInSession && run.sessions.map((session) => filterLink("session", session, "tag")),
  ];
  return make(
    "tr",
    isInSession ? "turn" : "",
    make("td", "choice", make("label", "", choice)),
    make("td", "status", statusBadge(run.status)),
    make("td", "run", name, processes, recovered, make("span", "preview", run.input)),
    make("td", "marks", make("div", "", marks)),
    make("td", "started", run.start_time > 0 && formatTime(run.start_time)),
    totalsCells(run),
  );
}

/**
 * @param {Run} run
 * @param {Hit} hit
 * @param {string} query
 */
export function hitRow(run, hit, query) {
  const excerpt = make("span", "preview", hit.excerpt);
  new Search(query).highlight(excerpt);
  const address = runAddress(run.id, hit.path, query);
  const path = asRowAction(link("", address, hit.path), `${run.id} ${hit.path} ${hit.field}`);
  const cell = make("td", "", path, hit.field, excerpt);
  const visibleColumns = findAll("#list th").filter((heading) => heading.checkVisibility());
  cell.colSpan = visibleColumns.length - 2;
  return make("tr", "hit", make("td", "choice"), make("td", "status"), cell);
}

/**
 * Writes the cost of some runs, or "" if they used no model.
 * @param {Totals} totals
 */
export function formatTotalCost(totals) {
  return formatUsageCost([totals.usage], totals.usage?.known_cost ?? 0);
}

/**
 * Marks the link or button that a click on its row activates, and that the arrow keys focus.
 * @param {HTMLElement} element
 * @param {string} key Finds the element again after the list is redrawn.
 */
function asRowAction(element, key) {
  element.classList.add("row-action");
  element.dataset.key = key;
  return element;
}

/** @param {Totals} totals */
function totalsCells(totals) {
  return [
    make("td", "numeric took", formatDuration(totals.ms)),
    make("td", "numeric calls", formatCount(totals.calls)),
    make("td", "numeric errors", formatPositive(totals.errors)),
    make("td", "numeric tokens", formatTokens([totals.usage], formatShortCount)),
    withTooltip(make("td", "numeric cost", formatTotalCost(totals)), usageNote([totals.usage])),
  ];
}

/**
 * Makes the tag of a score. A number keeps three digits, and the tooltip has them all.
 * @param {string} name
 * @param {ScoreValue} value
 */
function scoreTag(name, value) {
  if (name === "review" && (value === "good" || value === "bad")) return make("span", `tag ${value}`, value);
  return withTooltip(make("span", "tag model", `${name} ${formatScore(value)}`), `${name} ${value}`);
}

/** @param {Run} run */
function userLinks(run) {
  return run.users.map((user) => filterLink("user", user, "tag user"));
}

/**
 * Makes a link to the runs of one user or session.
 * @param {"user" | "session"} filter
 * @param {string} value
 * @param {string} className
 */
function filterLink(filter, value, className) {
  return withTooltip(link(className, listAddress({ [filter]: value }), value), `Runs of this ${filter}`);
}
