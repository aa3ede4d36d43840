// The findings of `agentic explain`, in the header of a run's page. Each links to its calls.

import { button, byId, fill, icon, make, withTooltip } from "#shared/dom.js";
import { formatCount, formatDollars, plural } from "#shared/numbers.js";

/** @import { Finding } from "#data.js" */

const MAX_LINKS = 4;

/** What is drawn, as JSON. A live run's update leaves the reader's folds alone unless the findings have changed. */
let drawn = "";

/**
 * @param {Finding[]} findings
 * @param {(path: string) => void} onSelect Called when the reader follows a link to a call.
 */
export function drawFindings(findings, onSelect) {
  const json = JSON.stringify(findings);
  if (json === drawn) return;
  drawn = json;
  const summary = make("summary", "", icon("chevron"), plural(findings.length, "finding"));
  const items = findings.map((finding) => findingItem(finding, onSelect));
  fill(byId("findings"), summary, make("ul", "", items)).hidden = findings.length === 0;
}

/**
 * @param {Finding} finding
 * @param {(path: string) => void} onSelect
 */
function findingItem({ title, detail, calls, cost, tokens }, onSelect) {
  const spent = [tokens && plural(tokens, "token"), cost && formatDollars(cost)].filter(Boolean).join(" · ");
  /** @param {string} path */
  const linkTo = (path) =>
    withTooltip(
      button("quiet", path.split("/").slice(-2).join("/"), () => onSelect(path)),
      path,
    );
  const links = make("span", "calls", calls.slice(0, MAX_LINKS).map(linkTo));
  if (calls.length > MAX_LINKS) {
    links.append(button("quiet", `${formatCount(calls.length - MAX_LINKS)} more`, () => fill(links, calls.map(linkTo))));
  }
  const summary = make("summary", "", icon("chevron"), make("b", "", title), make("span", "caption", spent));
  return make("li", "", make("details", "", summary, make("p", "", detail)), links);
}
