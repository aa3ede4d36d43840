// The choice of a second run, for an address that names only one.

import { compareAddress } from "#shared/addresses.js";
import { button, byId, fill, handleKey, link, make, statusBadge } from "#shared/dom.js";
import { formatDuration, formatTime } from "#shared/numbers.js";

/** @import { RelatedRun } from "#data.js" */

/**
 * @param {string} id The first run's.
 * @param {RelatedRun[]} runs The latest other runs with its name.
 */
export function drawChoice(id, runs) {
  const box = make("input");
  box.placeholder = "The start of any run's id";
  box.ariaLabel = "The other run's id";
  const go = () => location.assign(compareAddress(id, box.value.trim().toLowerCase()));
  box.onkeydown = (event) => handleKey(event, { Enter: go });
  const links = runs.map((run) => {
    const facts = [formatTime(run.start_time), formatDuration(run.ms)].map((fact) => make("span", "note", fact));
    const label = [make("b", "", run.name), statusBadge(run.status), facts, make("code", "", run.id.slice(0, 8))];
    return link("", compareAddress(id, run.id), label);
  });
  fill(byId("about"), `Choose a run to set beside ${id.slice(0, 8)}`);
  const list = links.length > 0 ? make("nav", "", links) : make("p", "note", "No other run has its name.");
  fill(byId("choice"), make("div", "by-id", box, button("", "Compare", go)), list).hidden = false;
}
