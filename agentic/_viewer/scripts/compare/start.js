// Starts the page of two runs side by side. A file has the runs in the page; the server is asked for them.

import { drawChoice } from "#compare/choice.js";
import { ComparePage } from "#compare/page.js";
import { byId, PLACE } from "#shared/dom.js";
import { request, showingErrors, signIn } from "#shared/server.js";
import { setUpTheme } from "#shared/theme.js";

async function showServedRuns() {
  await signIn();
  const parameters = new URLSearchParams(location.search);
  const a = parameters.get("a") ?? "";
  const b = parameters.get("b") ?? "";
  await showingErrors(async () => {
    if (b) new ComparePage(await request("compare", { a, b }), a, b).show();
    else drawChoice(a, (await request("related", { id: a })).same_name);
  });
}

setUpTheme();
if (PLACE === "server") showServedRuns();
else new ComparePage(JSON.parse(byId("data").textContent)).show();
