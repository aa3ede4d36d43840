// Requests to the server of `agentic ui`: signing in, polling, and showing what went wrong.

import { byId, fill } from "#shared/dom.js";

/** @import { Responses } from "#data.js" */

const MIN_PAUSE_MS = 1000;

/** The server refused a request or didn't answer. The message is for the reader. */
class ServerError extends Error {}

/**
 * Asks the server for JSON. Throws a `ServerError` if that fails.
 * @template {keyof Responses} Path
 * @param {Path} path
 * @param {Record<string, string>} parameters
 * @returns {Promise<Responses[Path]>}
 */
export async function request(path, parameters, token = localStorage.getItem("token")) {
  const address = `/api/${path}?${new URLSearchParams(parameters)}`;
  return exchange(address, { headers: { Authorization: `Bearer ${token}` } });
}

/**
 * Sends JSON to the server, and returns its answer. Throws a `ServerError` if that fails.
 * @template {keyof Responses} Path
 * @param {Path} path
 * @param {unknown} data
 * @returns {Promise<Responses[Path]>}
 */
export function post(path, data) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  return exchange(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(data) });
}

/**
 * @param {string} address
 * @param {RequestInit} options
 */
async function exchange(address, options) {
  const response = await fetch(address, options).catch(throwNoAnswer);
  if (!response.ok) throw new ServerError(await response.text().catch(throwNoAnswer));
  return response.json().catch(throwNoAnswer);
}

/** @returns {never} */
function throwNoAnswer() {
  throw new ServerError("The server doesn't answer. Is `agentic ui` still running?");
}

/** Takes the token out of the address, and stores it for this port, so that links work in other tabs too. */
export async function signIn() {
  // Pasting the printed address into an open tab doesn't load the page again by itself.
  addEventListener("hashchange", () => {
    if (tokenInAddress()) location.reload();
  });
  const given = tokenInAddress();
  if (!given) return;
  history.replaceState(null, "", location.pathname + location.search);
  await showingErrors(async () => {
    // The given token may be one that works only once.
    const { token } = await request("token", {}, given);
    localStorage.setItem("token", token);
  });
}

function tokenInAddress() {
  return /^#token=([\w-]+)$/.exec(location.hash)?.[1];
}

/**
 * Runs an action and shows its `ServerError`. If it has none, the last one is taken away.
 * @param {() => Promise<void>} action
 */
export async function showingErrors(action) {
  let message = "";
  try {
    await action();
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    message = error.message;
  }
  const notice = fill(byId("server-error"), message);
  notice.hidden = !message;
}

/**
 * Runs an action now, and then repeatedly while the tab is in view. It pauses for longer than the action took.
 * @param {() => Promise<void>} action
 */
export async function poll(action) {
  let isFirst = true;
  while (true) {
    const started = performance.now();
    if (isFirst || !document.hidden) await showingErrors(action);
    isFirst = false;
    const elapsed = performance.now() - started;
    await new Promise((resolve) => setTimeout(resolve, Math.max(MIN_PAUSE_MS, 3 * elapsed)));
  }
}
