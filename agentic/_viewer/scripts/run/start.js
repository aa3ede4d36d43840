// Starts a run's page. A file or a notebook has the run in the page; the server is asked for it.

import { RunPage } from "#run/page.js";
import { drawRelated } from "#run/related.js";
import { Review } from "#run/review.js";
import { Trace } from "#run/trace.js";
import { byId, find, PLACE } from "#shared/dom.js";
import { loadPlace } from "#shared/place.js";
import { poll, request, signIn } from "#shared/server.js";
import { setUpTheme } from "#shared/theme.js";

function showEmbeddedRun() {
  const trace = new Trace(JSON.parse(byId("data").textContent));
  new RunPage(trace).show(trace);
}

/** Shows the run that the address names, and follows it as it changes. */
async function followServedRun() {
  await signIn();
  find("#back", HTMLAnchorElement).search = loadPlace().address;
  const parameters = new URLSearchParams(location.search);
  const id = parameters.get("id") ?? "";
  const query = parameters.get("text") ?? "";
  /** @type {RunPage | undefined} */
  let page;
  let version = "";
  const review = new Review();

  async function update() {
    const response = await request("run", { id, version });
    version = response.version;
    if (!response.trace) return;
    const trace = new Trace(response.trace, id);
    if (!page) {
      const hasSession = trace.rows.some((row) => row.session);
      drawRelated(id, hasSession);
      page = new RunPage(trace, query);
    }
    page.show(trace, response.is_partial);
    review.show(trace);
    if (response.is_partial) await update();
  }

  await poll(update);
}

setUpTheme();
if (PLACE === "server") followServedRun();
else showEmbeddedRun();
