// Numbers: writing times, counts and money for people, and a little arithmetic.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;

const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const TWO_DECIMALS = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** @param {number} ms */
export function formatDuration(ms) {
  if (ms < 10) return `${ms.toFixed(1)} ms`;
  if (ms < 999.5) return `${ms.toFixed(0)} ms`;
  if (ms < 10 * SECOND) return `${(ms / SECOND).toFixed(2)} s`;
  if (ms < 2 * MINUTE) return `${(ms / SECOND).toFixed(1)} s`;
  if (ms < 2 * HOUR) return `${(ms / MINUTE).toFixed(1)} min`;
  return `${(ms / HOUR).toFixed(1)} h`;
}

/**
 * Writes a count as "1,234".
 * @param {number} count
 */
export function formatCount(count) {
  return count.toLocaleString("en-US");
}

/**
 * Writes a count as "1,234", and zero as "".
 * @param {number | undefined} count
 */
export function formatPositive(count) {
  return count !== undefined && count > 0 ? formatCount(count) : "";
}

/**
 * Writes a large count as "123K".
 * @param {number} count
 */
export function formatShortCount(count) {
  return count < 100_000 ? formatCount(count) : COMPACT.format(count);
}

/**
 * Writes a count with its noun: "1 run", "2 runs".
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Writes a cost in dollars and cents. A cost below a dollar keeps three digits, however small it is.
 * @param {number} cost
 */
export function formatDollars(cost) {
  const precise = THREE_DIGITS.format(cost);
  const lacksCents = precise.length < "0.00".length;
  return `$${cost >= 1 || lacksCents ? TWO_DECIMALS.format(cost) : precise}`;
}

/**
 * Writes a score's value. A fraction keeps about three digits.
 * @param {number | boolean | string} value
 */
export function formatScore(value) {
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  return Math.abs(value) >= 100 ? value.toFixed(1) : String(Number(value.toPrecision(3)));
}

/**
 * Writes a size as "48.2 kB".
 * @param {number} bytes
 */
export function formatBytes(bytes) {
  if (bytes < 1000) return `${bytes} bytes`;
  return bytes < 999_500 ? `${THREE_DIGITS.format(bytes / 1e3)} kB` : `${THREE_DIGITS.format(bytes / 1e6)} MB`;
}

/**
 * Writes a local date and time as "2025-01-31 09:05:00".
 * @param {number} seconds Since 1970.
 */
export function formatTime(seconds) {
  const date = new Date(seconds * SECOND);
  const day = [date.getFullYear(), twoDigits(date.getMonth() + 1), twoDigits(date.getDate())];
  const time = [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits);
  return `${day.join("-")} ${time.join(":")}`;
}

/** @param {number} number */
function twoDigits(number) {
  return String(number).padStart(2, "0");
}

/**
 * Returns the nearest number in a range.
 * @param {number} number
 * @param {number} lowest
 * @param {number} highest
 */
export function clamp(number, lowest, highest) {
  return Math.max(Math.min(number, highest), lowest);
}

/** @param {number[]} numbers */
export function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
