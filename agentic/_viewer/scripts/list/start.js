// Starts the page that lists runs and sums them up.

import { ListPage } from "#list/page.js";
import { poll, signIn } from "#shared/server.js";
import { setUpTheme } from "#shared/theme.js";

async function start() {
  setUpTheme();
  await signIn();
  const page = new ListPage();
  await poll(() => page.refresh());
}

start();
