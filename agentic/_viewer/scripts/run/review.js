// The reviewer's bar on a served run: good, bad and a comment, and the way to the list's next and previous run.

import { byId, fill, find, handleKey, targetOf } from "#shared/dom.js";
import { formatCount } from "#shared/numbers.js";
import { loadPlace, RUNS_PER_PAGE, savePlace, stopsOf } from "#shared/place.js";
import { post, request, ServerError } from "#shared/server.js";

/** @import { Trace } from "#run/trace.js" */
/** @import { Score } from "#data.js" */

const SCORE_NAME = "review";
const VERDICTS = ["good", "bad"];

export class Review {
  #comment = find("#review-comment", HTMLInputElement);
  #place = loadPlace();
  #traceId = "";
  /** The run's latest review. @type {Score | undefined} */
  #saved;
  /** Whether the comment has been edited since it was saved. */
  #isEdited = false;
  /** Resolves, once the verdicts given so far have been sent, to whether the last one was saved. */
  #saving = Promise.resolve(true);
  /** Resolves once the list's next run is known. */
  #listing = Promise.resolve();
  #isLeaving = false;

  constructor() {
    for (const verdict of VERDICTS) byId(`review-${verdict}`).onclick = () => this.#mark(verdict);
    byId("review-previous").onclick = () => this.#go(-1);
    byId("review-next").onclick = () => this.#go(1);
    byId("review").onsubmit = (event) => event.preventDefault();
    this.#comment.oninput = () => {
      this.#isEdited = true;
    };
    this.#comment.onblur = () => this.#saveComment();
    // This comes before the page's own keys, to which the letters of a comment mean something else.
    addEventListener("keydown", (event) => this.#onKey(event), { capture: true });
  }

  /**
   * Shows the review of a trace, or of a later state of it.
   * @param {Trace} trace
   */
  show(trace) {
    const scores = trace.rows.flatMap((row) => row.marks?.scores ?? []);
    for (const score of scores.filter(({ name }) => name === SCORE_NAME)) this.#take(score);
    if (this.#traceId || !trace.id) return;
    this.#traceId = trace.id;
    byId("review").hidden = false;
    this.#listing = this.#findNeighbours();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const target = targetOf(event);
    if (target === this.#comment) {
      event.stopPropagation();
      const leave = () => byId("tree").focus();
      handleKey(event, { Enter: leave, Escape: leave });
    } else if (this.#traceId && !event.repeat && !target.closest("input, textarea, select")) {
      handleKey(event, {
        g: () => this.#mark("good"),
        b: () => this.#mark("bad"),
        m: () => this.#comment.focus(),
        j: () => this.#go(1),
        k: () => this.#go(-1),
      });
    }
  }

  /**
   * Shows a saved review, unless a later one is known. A comment that is being written stays.
   * @param {Score} score
   */
  #take(score) {
    if (this.#saved && this.#saved.time > score.time) return;
    this.#saved = score;
    for (const verdict of VERDICTS) byId(`review-${verdict}`).ariaPressed = String(score.value === verdict);
    if (!this.#isEdited && this.#comment.value !== score.comment) this.#comment.value = score.comment;
  }

  /** @param {string} verdict */
  #mark(verdict) {
    if (!this.#isLeaving) this.#saving = this.#saving.then(() => this.#send(verdict));
  }

  /** Saves an edited comment with the run's verdict. A comment on a run that has none waits for one. */
  #saveComment() {
    this.#saving = this.#saving.then((wasSaved) => {
      if (!this.#isEdited) return wasSaved;
      const verdict = String(this.#saved?.value);
      if (VERDICTS.includes(verdict)) return this.#send(verdict);
      if (!this.#comment.value) return wasSaved;
      showNote("Mark the run good or bad to save the comment.", true);
      return false;
    });
  }

  /** @param {string} verdict */
  async #send(verdict) {
    const comment = this.#comment.value;
    showNote("Saving…");
    try {
      const score = await post("score", { id: this.#traceId, value: verdict, comment: comment.toWellFormed() });
      this.#isEdited = this.#comment.value !== comment;
      this.#take(score);
      showNote(comment && !score.comment ? "Saved without the comment, as this run keeps no text." : "Saved");
      return true;
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      showNote(`Not saved. ${error.message}`, true);
      return false;
    }
  }

  /** Returns the run's position in the list, or -1. */
  #index() {
    return this.#place.stops.findIndex((stop) => stop.id === this.#traceId);
  }

  async #findNeighbours() {
    const index = this.#index();
    if (index < 0 || index === this.#place.stops.length - 1) {
      await this.#extendList().catch((/** @type {unknown} */ error) => {
        if (!(error instanceof ServerError)) throw error; // the page's own requests report such an error
      });
    }
    this.#drawPlace();
  }

  /** Asks for more of the list. The known runs keep their order, though a verdict may have taken them off the list. */
  async #extendList() {
    const place = this.#place;
    const limit = place.limit + RUNS_PER_PAGE;
    const query = { ...place.query, limit: String(limit) };
    let response = await request("runs", query);
    while ("searched" in response && response.searched < response.to_search && response.groups.length < limit) {
      response = await request("runs", query);
    }
    const listed = stopsOf(response.groups, place.query.text ?? "");
    if (this.#index() < 0) {
      place.stops = listed;
      place.count = "totals" in response ? response.totals.count : 0;
    } else {
      const known = new Set(place.stops.map((stop) => stop.id));
      const afterKnown = listed.findLastIndex((stop) => known.has(stop.id)) + 1;
      place.stops = [...place.stops, ...listed.slice(afterKnown)];
    }
    if (response.groups.length > place.limit) place.limit = limit;
    savePlace(place);
  }

  #drawPlace() {
    const index = this.#index();
    const { stops } = this.#place;
    const count = Math.max(this.#place.count, stops.length);
    fill(byId("review-place"), index >= 0 && `${formatCount(index + 1)} of ${formatCount(count)}`);
    find("#review-previous", HTMLButtonElement).disabled = index <= 0;
    find("#review-next", HTMLButtonElement).disabled = index < 0 || index === stops.length - 1;
  }

  /**
   * Opens a neighbour in the list. If the review couldn't be saved, the reader must ask twice.
   * @param {1 | -1} direction
   */
  async #go(direction) {
    if (this.#isLeaving) return;
    this.#isLeaving = true;
    const [isSaved] = await Promise.all([this.#saving, this.#listing]);
    this.#saving = Promise.resolve(true);
    const index = this.#index();
    const stop = index < 0 ? undefined : this.#place.stops[index + direction];
    if (isSaved && stop) {
      savePlace({ ...this.#place, rowKey: stop.id });
      location.replace(stop.address); // so that Back leads to the list
      return;
    }
    this.#isLeaving = false;
    if (isSaved) showNote(index < 0 ? "This run is not in the list." : "The list ends here.");
  }
}

/** @param {string} text */
function showNote(text, isError = false) {
  fill(byId("review-note"), text).classList.toggle("error", isError);
}
