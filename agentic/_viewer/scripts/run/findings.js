// The findings of `agentic explain`, in the header of a run's page. Each links to its calls.

import { button, byId, fill, find, icon, make, withTooltip } from "#shared/dom.js";
import { formatCount, formatDollars, formatDuration, plural } from "#shared/numbers.js";

/** @import { Finding } from "#data.js" */
/** @import { Trace } from "#run/trace.js" */

const MAX_LINKS = 4;
/** In a smaller window the findings start folded. */
const ROOMY = "(min-width: 801px) and (min-height: 700px)";

/** What is drawn, as JSON. A live run's update leaves the reader's folds alone unless the findings have changed. */
let drawn = "";

/**
 * @param {Trace} trace
 * @param {(path: string) => void} onSelect Called when the reader follows a link to a call.
 */
export function drawFindings({ findings, rows }, onSelect) {
  const json = JSON.stringify(findings);
  if (json === drawn) return;
  if (!drawn) find("#findings", HTMLDetailsElement).open = matchMedia(ROOMY).matches;
  drawn = json;
  const pathsBySpan = new Map(findings.length > 0 ? rows.map((row) => [row.spanId, row.path]) : []);
  const items = findings.map((finding) => {
    const paths = finding.calls.map((call) => (call.span_id && pathsBySpan.get(call.span_id)) || call.path);
    return make("li", "", description(finding), callLinks(paths, onSelect));
  });
  const summary = make("summary", "", icon("chevron"), plural(findings.length, "finding"));
  fill(byId("findings"), summary, make("ul", "", items)).hidden = findings.length === 0;
}

/**
 * Makes a fold with the finding's title and what it cost, and inside it the evidence and the advice.
 * @param {Finding} finding
 */
function description({ title, detail, advice, cost, tokens, duration_ms, is_estimate }) {
  const mark = is_estimate ? "~" : "";
  const spent = [
    cost && mark + formatDollars(cost),
    tokens && mark + plural(tokens, "token"),
    duration_ms && formatDuration(duration_ms),
  ];
  const figures = make("span", "caption", spent.filter(Boolean).join(" · "));
  const summary = make("summary", "", icon("chevron"), make("b", "", title), figures);
  return make("details", "", summary, detail && make("pre", "", detail), make("p", "", advice));
}

/**
 * @param {string[]} paths
 * @param {(path: string) => void} onSelect
 */
function callLinks(paths, onSelect) {
  /** @param {string} path */
  const linkTo = (path) => {
    const steps = path.split("/");
    const label = steps.slice(steps.length > 2 && path.includes("/chat:") ? -2 : -1).join("/");
    const element = button("quiet", label, () => onSelect(path));
    return withTooltip(element, path);
  };
  const links = make("span", "calls", paths.slice(0, MAX_LINKS).map(linkTo));
  const showAll = () => fill(links, paths.map(linkTo));
  if (paths.length > MAX_LINKS) links.append(button("quiet", `${formatCount(paths.length - MAX_LINKS)} more`, showAll));
  return links;
}
