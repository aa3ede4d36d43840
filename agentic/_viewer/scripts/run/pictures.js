// The pictures, sounds and videos that values refer to. Each is loaded when it is about to come into view.

import { byId, fill, make, PLACE, withTooltip } from "#shared/dom.js";
import { formatBytes } from "#shared/numbers.js";
import { request, showingErrors } from "#shared/server.js";

/** @import { Gesture } from "#run/gestures.js" */

/** @typedef {{ sha256: string, type: string, size: number }} Medium `type` may be "", and `size` 0, if unknown. */

/** What stands for media in a value, and a message's part that has a hash. */
const DESCRIPTION = /<([a-z]+\/[\w.+-]+) as [\w ]+: (\d+) bytes, sha256 ([0-9a-f]{64})>/g;
const PART = /\{[^{}]{0,2000}?"sha256":"([0-9a-f]{64})"/g;
const READING_PAUSE_MS = 50;
const MISSING = {
  file: "not in this file; --media includes what the run has kept",
  notebook: "not in this output",
  server: "not kept, or not of a kind that a browser shows",
};

/** What to do for each element when it comes near. @type {WeakMap<Element, () => Promise<void>>} */
const loaders = new WeakMap();
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const load = loaders.get(target);
      if (isIntersecting || !target.isConnected) observer.unobserve(target);
      if (isIntersecting && load) showingErrors(load);
    }
  },
  /** @type {IntersectionObserverInit} */ ({ scrollMargin: "800px" }),
);

/**
 * Returns the media that a value refers to, each once.
 * @param {string} json
 * @returns {Medium[]}
 */
export function mediaIn(json) {
  if (!json.includes("sha256")) return [];
  const described = [...json.matchAll(DESCRIPTION)].map(([, type, size, sha256]) => ({ sha256, type, size: +size }));
  const parts = [...json.matchAll(PART)].filter(([part]) => /"(?:modality|path)":/.test(part));
  const inParts = parts.map(([part, sha256]) => {
    const type = /"mime_type":"([^"]*)"/.exec(part) ?? /"modality":"([^"]*)"/.exec(part);
    return { sha256, type: type?.[1] ?? "", size: Number(/"size":(\d+)/.exec(part)?.[1] ?? 0) };
  });
  return [...new Map([...described, ...inParts].map((medium) => [medium.sha256, medium])).values()];
}

/**
 * Tells whether a value is nothing but the description of one medium.
 * @param {string} json
 */
export function isMedium(json) {
  return json.startsWith('"<') && json.replace(DESCRIPTION, "") === '""';
}

/**
 * Makes a picture or a player, with a caption. Where the bytes can't be had, only the caption stays.
 * @param {Medium} medium
 * @param {string} runId The id by which the server knows the run.
 * @param {Gesture[]} gestures What to mark on a screenshot.
 */
export function mediumFigure({ sha256, type, size }, runId, gestures = []) {
  const facts = [type, size > 0 && formatBytes(size), sha256.slice(0, 8)].filter(Boolean).join(" · ");
  const caption = withTooltip(make("figcaption", "caption", facts), `sha256 ${sha256}`);
  const figure = make("figure", type.startsWith("image") ? "pictures pending" : "pictures", caption);
  loaders.set(figure, async () => {
    const url = PLACE === "server" ? (await request("picture", { id: runId, sha256 })).url : await embeddedUrl(sha256);
    if (url) figure.prepend(url.startsWith("data:image/") ? await picture(url, gestures, caption) : player(url));
    else caption.append(` · ${MISSING[PLACE]}`);
    figure.classList.remove("pending");
  });
  observer.observe(figure);
  return figure;
}

/**
 * Returns the `data:` URL that the page has for a hash. The browser may not have read that far yet.
 * @param {string} sha256
 */
async function embeddedUrl(sha256) {
  const find = () => document.getElementById(`media-${sha256}`);
  while (document.readyState === "loading" && !find()?.nextSibling) {
    await new Promise((resolve) => setTimeout(resolve, READING_PAUSE_MS));
  }
  return find()?.textContent;
}

/** @param {string} url */
function player(url) {
  const element = make(url.startsWith("data:audio/") ? "audio" : "video");
  element.controls = true;
  element.src = url;
  return element;
}

/**
 * Makes a picture that is enlarged by a click.
 * @param {string} url
 * @param {Gesture[]} gestures
 * @param {HTMLElement} caption
 */
async function picture(url, gestures, caption) {
  const image = new Image();
  image.src = url;
  image.alt = gestures.length > 0 ? "The screen that the model acted on" : "A recorded picture";
  await image.decode().catch(() => caption.append(" · damaged"));
  const marks = gestures.flatMap((gesture) => marksOf(gesture, image));
  if (gestures.length > 0) {
    const labels = gestures.map((gesture) => gesture.label).join("; ");
    fill(caption, labels, marks.includes(undefined) && " · outside the screenshot");
  }
  const frame = make("button", "frame", image, marks);
  frame.title = "Enlarge";
  frame.onclick = () => enlarge(frame);
  return frame;
}

/**
 * Makes a ring for each point of a gesture. A point outside the picture gives undefined.
 * @param {Gesture} gesture
 * @param {HTMLImageElement} image
 */
function marksOf({ points, screen }, image) {
  const { width, height } = screen ?? { width: image.naturalWidth, height: image.naturalHeight };
  return points.map(({ x, y }) => {
    if (x < 0 || y < 0 || x > width || y > height) return undefined;
    const mark = make("span", "click");
    mark.style.left = `${(100 * x) / width}%`;
    mark.style.top = `${(100 * y) / height}%`;
    return mark;
  });
}

/** @param {HTMLElement} frame */
function enlarge(frame) {
  const dialog = make("dialog", "enlarged", frame.cloneNode(true));
  dialog.onclick = () => dialog.close();
  dialog.onkeydown = (event) => event.stopPropagation(); // Escape is for the dialog, and no key is for the page
  dialog.onclose = () => dialog.remove();
  byId("main").after(dialog);
  dialog.showModal();
}
