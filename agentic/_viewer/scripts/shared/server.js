// Requests to the server of `agentic ui`: signing in, polling, and showing what went wrong.

import { byId, fill } from "#shared/dom.js";

/** @import { Responses } from "#data.js" */

const MIN_PAUSE_MS = 1000;
/** How long a request may take before the server is asked for a sign of life, and how long that sign may take. */
const PATIENCE_MS = 2000;
const NO_ANSWER = "The server doesn't answer. Is `agentic ui` still running? This page goes on once it is back.";

/** The server refused a request or didn't answer. The message is for the reader. */
export class ServerError extends Error {}

/**
 * The key from which the token of the server's next start follows: see server/guard.py. It is never stored or sent.
 * @type {CryptoKey | undefined}
 */
let key;

/**
 * Asks the server for JSON. Throws a `ServerError` if that fails.
 * @template {keyof Responses} Path
 * @param {Path} path
 * @param {Record<string, string>} parameters
 * @returns {Promise<Responses[Path]>}
 */
export function request(path, parameters) {
  return exchange(`/api/${path}?${new URLSearchParams(parameters)}`, {});
}

/**
 * Sends JSON to the server, and returns its answer. Throws a `ServerError` if that fails.
 * @template {keyof Responses} Path
 * @param {Path} path
 * @param {unknown} data
 * @returns {Promise<Responses[Path]>}
 */
export function post(path, data) {
  // Under the page's own referrer policy, a browser may send "null" as the origin, which the server refuses.
  const body = JSON.stringify(data);
  return exchange(`/api/${path}`, { method: "POST", body, referrer: "", referrerPolicy: "same-origin" });
}

/**
 * Makes a request with the token. If the server has started again, it works out the new token and asks once more.
 * @param {string} address
 * @param {RequestInit} options
 */
async function exchange(address, options) {
  let response = await send(address, options, localStorage.getItem("token"));
  const challenge = response.headers.get("Agentic-Challenge");
  if (key && challenge) {
    const token = toHex(await crypto.subtle.sign("HMAC", key, new TextEncoder().encode(challenge)));
    response = await send(address, options, token);
    if (response.status !== 403) localStorage.setItem("token", token);
  }
  if (response.ok && !key) await takeKey(localStorage.getItem("token"));
  return jsonOf(response);
}

/**
 * @param {string} address
 * @param {RequestInit} options
 * @param {string | null} token
 */
async function send(address, options, token) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  let isWaiting = true;
  // A slow answer is no fault, as a large run takes a while. A server that has paused answers nothing at all.
  const watch = setInterval(async () => {
    if (!(await isAlive()) && isWaiting) showError(NO_ANSWER);
  }, PATIENCE_MS);
  try {
    return await fetch(address, { ...options, headers }).catch(throwNoAnswer);
  } finally {
    isWaiting = false;
    clearInterval(watch);
  }
}

function isAlive() {
  return fetch("/api/token", { signal: AbortSignal.timeout(PATIENCE_MS) }).then(
    () => true,
    () => false,
  );
}

/** @param {Response} response */
async function jsonOf(response) {
  if (!response.ok) throw new ServerError(await response.text().catch(throwNoAnswer));
  return response.json().catch(throwNoAnswer);
}

/**
 * Asks for the lasting token, which it stores, and for the key.
 * @param {string | null} given A token, which may be one that works only once.
 */
async function takeKey(given) {
  /** @type {Responses["token"]} */
  const access = await jsonOf(await send("/api/token", {}, given));
  localStorage.setItem("token", access.token);
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  key = await crypto.subtle.importKey("raw", fromHex(access.key), algorithm, false, ["sign"]);
}

/** @param {ArrayBuffer} bytes */
function toHex(bytes) {
  return Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {string} hex */
function fromHex(hex) {
  return Uint8Array.from(hex.match(/../g) ?? [], (digits) => Number.parseInt(digits, 16));
}

/** @returns {never} */
function throwNoAnswer() {
  throw new ServerError(NO_ANSWER);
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
  await showingErrors(() => takeKey(given));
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
  showError(message);
}

/** @param {string} message An empty one takes the notice away. */
function showError(message) {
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
