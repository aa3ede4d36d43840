// The addresses of the pages. After the # comes the path of the selected call.

/**
 * Returns the address of the server's list of runs.
 * @param {Record<string, string>} filters
 */
export function listAddress(filters) {
  return `/?${new URLSearchParams(filters)}`;
}

/**
 * Returns the address of a run on the server.
 * @param {string} id
 * @param {string} path The call to select.
 * @param {string} text The text to search for.
 */
export function runAddress(id, path = "", text = "") {
  const parameters = new URLSearchParams({ id });
  if (text) parameters.set("text", text);
  return `/run?${parameters}${path ? pathToHash(path) : ""}`;
}

/**
 * Returns the address of two runs side by side. With no second run, that page asks for one.
 * @param {string} a
 */
export function compareAddress(a, b = "") {
  return `/compare?${new URLSearchParams(b ? { a, b } : { a })}`;
}

/** @param {string} path */
export function pathToHash(path) {
  return `#${encodeURIComponent(path).replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
}

/** @param {string} hash */
export function hashToPath(hash) {
  try {
    return decodeURIComponent(hash.slice(1));
  } catch {
    return hash.slice(1); // it has a % that was typed by hand
  }
}
