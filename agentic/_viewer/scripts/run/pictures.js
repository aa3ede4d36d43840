// The pictures that a call's values refer to. A report has them only with `--media`; the server is asked for each.

import { section } from "#run/widgets.js";
import { make, PLACE } from "#shared/dom.js";
import { request, showingErrors } from "#shared/server.js";

/** @import { Trace } from "#run/trace.js" */

/** A hash in a message's part or in a value's description. */
const REFERENCE = /sha256(?:":"| )([0-9a-f]{64})/g;
/** A conversation may send hundreds. The earlier ones are shown with the earlier calls. */
const MAX_PICTURES = 12;

/**
 * Returns a section with the latest pictures in some values. It stays hidden unless one of them can be had.
 * @param {Trace} trace
 * @param {(string | undefined)[]} values As JSON.
 */
export function picturesSection(trace, values) {
  const matches = values.flatMap((json) => [...(json ?? "").matchAll(REFERENCE)]);
  const hashes = [...new Set(matches.map((match) => match[1]))];
  if (hashes.length === 0) return undefined;
  const list = make("div", "pictures");
  const whole = make("div", "", section(hashes.length > MAX_PICTURES ? "Latest pictures" : "Pictures", list));
  whole.hidden = true;
  showingErrors(async () => {
    for (const hash of hashes.slice(-MAX_PICTURES)) {
      const url = await urlOf(trace, hash);
      if (!url) continue;
      const picture = new Image();
      picture.src = url;
      picture.alt = `Picture ${hash.slice(0, 8)}`;
      list.append(make("figure", "", picture, make("figcaption", "", hash.slice(0, 8))));
      whole.hidden = false;
    }
  });
  return whole;
}

/**
 * @param {Trace} trace
 * @param {string} sha256
 */
async function urlOf(trace, sha256) {
  if (PLACE !== "server") return trace.pictures[sha256];
  const id = new URLSearchParams(location.search).get("id") ?? "";
  return (await request("picture", { id, sha256 })).url;
}
