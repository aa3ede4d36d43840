// What the details are built of. Whatever is folded or cut short opens by itself where the search has a hit.

const SHOWN_CHARACTERS = 4000;
const COLOURED_CHARACTERS = 200_000;
const PAGE_OF_ITEMS = 100;

class Blocks {
  constructor(search) {
    this.search = search;
  }

  section(title, body, ...tools) {
    return body && make("section", "", make("div", "heading", make("h3", "", title), tools), body);
  }

  text(text, className = "code") {
    return this.#clipped([["", text]], className);
  }

  /** A text as itself, and anything else as coloured JSON. */
  value(json) {
    return json[0] === '"' && json !== '""' ? this.text(JSON.parse(json)) : this.#clipped(laidOut(json), "code");
  }

  /** An object's members as a table. Nothing if it has none. */
  members(json) {
    if (json !== undefined && json[0] !== "{") return this.value(json);
    const rows = [...membersOf(json)].map(([name, member]) => [name, this.#member(member)]);
    return this.table(rows);
  }

  table(rows) {
    const cells = rows.map(([name, value]) => make("tr", "", make("th", "", name), make("td", "", value)));
    return rows.length > 0 && make("table", "members", make("tbody", "", cells));
  }

  /** Its body is made when it is first opened. */
  fold(summary, makeBody, isOpen = false, className = "") {
    const details = make("details", className, make("summary", "caption", icon("chevron"), summary));
    const build = () => details.childElementCount === 1 && details.appendChild(make("div", "body", makeBody()));
    details.open = isOpen;
    if (isOpen) build();
    details.ontoggle = () => {
      const body = build();
      if (body) this.search.mark(body);
    };
    return details;
  }

  /** Items behind a fold, except the first that has a hit. `label` is given their number. */
  folded(items, label, render, hasHit, className = "rest") {
    const fold = (some) =>
      some.length > 0 && this.fold(label(some.length), () => this.paged(some, render), false, className);
    const hit = items.findIndex(hasHit);
    return hit < 0 ? fold(items) : [fold(items.slice(0, hit)), render(items[hit]), fold(items.slice(hit + 1))];
  }

  /** The first of many items, and a button for the next. */
  paged(items, render) {
    const shown = items.slice(0, PAGE_OF_ITEMS).map(render);
    const rest = items.slice(PAGE_OF_ITEMS);
    if (!rest.length) return shown;
    const more = make("div", "more");
    const showMore = () => this.#expand(more, this.paged(rest, render));
    return [shown, fill(more, button("", `Show more of the other ${count(rest.length)}`, showMore))];
  }

  /** A text with what has changed since `before` marked, and the rest folded. */
  changes(before, after) {
    const stretches = differences(linesOf(before), linesOf(after));
    const line = (text) => this.text(text || " ", "line");
    const shown = stretches.map(({ change, items }) => {
      if (change === "added") return make("ins", "", this.text(items.join("\n") || " ", "line"));
      if (change === "removed") {
        const removed = () => make("del", "", this.text(items.join("\n") || " ", "line"));
        return items.length <= 3 ? removed() : this.fold(counted(items.length, "removed line"), removed, false, "rest");
      }
      if (items.length <= 3) return items.map(line);
      return this.folded(items, (number) => counted(number, "unchanged line"), line, this.search.isIn);
    });
    return make("div", "changes", shown);
  }

  copier(label, getText) {
    const copy = button("quiet", label, async () => {
      try {
        await navigator.clipboard.writeText(getText());
        fill(copy, "Copied");
      } catch {
        fill(copy, "The browser refused");
      }
      setTimeout(() => fill(copy, label), 1500);
    });
    return copy;
  }

  /** In a table a text keeps its quotes, unless it has lines of its own. */
  #member(json) {
    const hasLines = json[0] === '"' && JSON.parse(json).includes("\n");
    return hasLines ? this.value(json) : this.#clipped(laidOut(json), "code");
  }

  #clipped(pieces, className) {
    const text = pieces.map(([, piece]) => piece).join("");
    const coloured = (some) => some.map(([kind, piece]) => (kind ? make("span", kind, piece) : piece));
    const whole = () => (text.length > COLOURED_CHARACTERS ? text : coloured(pieces));
    const element = make("pre", className);
    if (text.length <= SHOWN_CHARACTERS) return fill(element, whole());
    const hit = this.search.indexIn(text);
    if (hit >= 0 && text.length <= COLOURED_CHARACTERS) return fill(element, whole());
    const showAll = button("", `Show all ${count(text.length)} characters`, () => this.#expand(element, whole()));
    if (hit < 0) return fill(element, coloured(startOf(pieces)), "…", showAll);
    const start = Math.max(hit - SHOWN_CHARACTERS / 2, 0);
    return fill(element, start > 0 && "…", visible(text).slice(start, start + SHOWN_CHARACTERS), "…", showAll);
  }

  /** The button that was pressed goes, so the focus moves to what it has shown. */
  #expand(element, content) {
    this.search.mark(fill(element, content));
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }
}

function startOf(pieces) {
  const start = [];
  let room = SHOWN_CHARACTERS;
  for (const [kind, piece] of pieces) {
    start.push([kind, piece.slice(0, room)]);
    room -= piece.length;
    if (room <= 0) break;
  }
  return start;
}
