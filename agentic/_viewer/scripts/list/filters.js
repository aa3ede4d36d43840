// What the reader has asked for: filters, order and view. The address holds all of it, and the form mirrors that.

import { listAddress } from "#shared/addresses.js";
import { byId, find } from "#shared/dom.js";
import { formatTime } from "#shared/numbers.js";

/** @typedef {Record<string, string>} Parameters */

const TYPING_DELAY_MS = 250;
/** The value of `since` for which the form shows `start` and `end`. */
const RANGE = "range";

export class Filters {
  form = find("#filters", HTMLFormElement);
  #onChange;
  /** @type {number | undefined} */
  #typingTimer;

  /** @param {() => void} onChange Called when the address has changed. */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#fillForm();
    this.form.onsubmit = (event) => event.preventDefault();
    this.form.oninput = () => {
      this.#showRange();
      clearTimeout(this.#typingTimer);
      this.#typingTimer = setTimeout(() => this.change({}), TYPING_DELAY_MS);
    };
    addEventListener("popstate", () => {
      this.#fillForm();
      onChange();
    });
  }

  /**
   * The parameters in the address.
   * @returns {Parameters}
   */
  get parameters() {
    return Object.fromEntries(new URLSearchParams(location.search));
  }

  /**
   * The parameters as the server takes them.
   * @returns {Parameters}
   */
  get query() {
    const { since, ...others } = this.parameters;
    return since && since !== RANGE ? { ...others, since } : others;
  }

  /**
   * Returns the address that has these changes. An empty value takes a parameter away.
   * @param {Parameters} changes
   */
  addressWith(changes) {
    const kept = Object.entries({ ...this.parameters, ...changes }).filter(([, value]) => value);
    return listAddress(Object.fromEntries(kept));
  }

  /**
   * Changes parameters in place. What has just been typed is kept.
   * @param {Parameters} changes
   */
  change(changes) {
    clearTimeout(this.#typingTimer);
    history.replaceState(null, "", this.addressWith({ ...this.#formValues(), ...changes }));
    this.#onChange();
  }

  /**
   * Changes parameters in a step that Back undoes.
   * @param {Parameters} changes
   */
  go(changes) {
    clearTimeout(this.#typingTimer);
    history.pushState(null, "", this.addressWith({ ...this.#formValues(), ...changes }));
    this.#fillForm();
    this.#onChange();
  }

  #fields() {
    return [...this.form.elements].filter(
      (field) => field instanceof HTMLInputElement || field instanceof HTMLSelectElement,
    );
  }

  #fillForm() {
    const { parameters } = this;
    if (parameters.start || parameters.end) parameters.since = RANGE;
    for (const field of this.#fields()) {
      const value = parameters[field.name] ?? "";
      if (field instanceof HTMLInputElement && field.type === "checkbox") field.checked = Boolean(value);
      else field.value = field.type === "datetime-local" ? toLocalTime(value) : value;
    }
    this.#showRange();
  }

  #formValues() {
    /** @type {Parameters} */
    const values = {};
    for (const field of this.#fields()) {
      if (field instanceof HTMLInputElement && field.type === "checkbox")
        values[field.name] = field.checked ? "true" : "";
      else values[field.name] = field.type === "datetime-local" ? fromLocalTime(field.value) : field.value;
    }
    return values.since === RANGE ? values : { ...values, start: "", end: "" };
  }

  #showRange() {
    byId("range").hidden = find("#filters [name=since]", HTMLSelectElement).value !== RANGE;
  }
}

/**
 * Returns the parameters that pick the runs of a period.
 * @param {number} start In seconds since 1970.
 * @param {number} end
 */
export function periodParameters(start, end) {
  return { since: RANGE, start: String(start), end: String(end) };
}

/**
 * Turns seconds since 1970 into the value of a field for a local date and time. Empty stays empty.
 * @param {string} seconds
 */
export function toLocalTime(seconds) {
  return seconds && formatTime(Number(seconds)).replace(" ", "T");
}

/**
 * The reverse of `toLocalTime`. A year that is still being typed gives an empty text.
 * @param {string} value
 */
export function fromLocalTime(value) {
  const seconds = new Date(value).getTime() / 1000;
  return seconds >= 0 ? String(seconds) : "";
}
