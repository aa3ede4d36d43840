// Asking the local server. Its token comes after the # of the address, and is taken out of there at once.

const MIN_PAUSE = 1000;

class Refusal extends Error {}

async function ask(path, parameters = {}, token = localStorage.token) {
  const headers = { Authorization: `Bearer ${token}` };
  const unanswered = () => {
    throw new Refusal("The server doesn't answer. Is `agentic ui` still running?");
  };
  const response = await fetch(`/api/${path}?${new URLSearchParams(parameters)}`, { headers }).catch(unanswered);
  if (!response.ok) throw new Refusal(await response.text().catch(unanswered));
  return response.json().catch(unanswered);
}

function tokenInAddress() {
  return /^#token=([\w-]+)$/.exec(location.hash)?.[1];
}

/** The token is kept for this port alone, so that links work in other tabs too. */
async function signIn() {
  // Pasting the printed address into an open tab doesn't load the page again by itself.
  addEventListener("hashchange", () => tokenInAddress() && location.reload());
  const given = tokenInAddress();
  if (!given) return;
  history.replaceState(null, "", location.pathname + location.search);
  await reportingTrouble(async () => {
    localStorage.token = (await ask("token", {}, given)).token;
  });
}

/** Shows why the server didn't answer, or takes the last such message away. */
async function reportingTrouble(action) {
  let trouble = "";
  try {
    await action();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    trouble = error.message;
  }
  fill($("trouble"), trouble).hidden = !trouble;
}

/** Runs an action again and again while the tab is in view, and rests for longer than it took. */
async function keepDoing(action) {
  for (let isFirst = true; ; isFirst = false) {
    const started = performance.now();
    if (isFirst || !document.hidden) await reportingTrouble(action);
    const pause = Math.max(MIN_PAUSE, 3 * (performance.now() - started));
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
