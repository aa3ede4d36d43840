// The list of calls, as a tree or as a ranking. Only the rows in view exist, so a run's size doesn't matter.

const ROW_HEIGHT = 30;
const GIST_CHARACTERS = 200;
const RANKINGS = {
  time: (row) => row.ownMs,
  tokens: (row) => tokensOf(row.own_usage),
  cost: (row) => row.own_usage?.cost ?? 0,
};

class Tree {
  element = $("tree");
  order = "tree";
  /** The paths of the folded rows, which outlast a live run's updates. */
  folded = new Set();
  matches = new Set();
  search = new Search();
  shown = [];
  selected;

  constructor(select) {
    this.element.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.element);
    // A click would be lost if a live run's rows were drawn anew while the button is down.
    this.element.onmousedown = (event) => {
      if (event.button !== 0) return;
      const row = this.trace.rows[event.target.closest(".row")?.dataset.index];
      if (!row) return;
      if (event.target.closest(".twist")) this.toggle(row);
      event.preventDefault(); // the row is about to be replaced, and the browser would then focus nothing
      this.element.focus();
      select(row);
    };
  }

  setTrace(trace, conversations) {
    Object.assign(this, { trace, conversations });
    $("calls").classList.toggle("no-usage", !trace.tops.some((top) => tokensOf(top.usage) || top.knownCost));
    $("calls").style.setProperty("--deepest", Math.max(trace.depth, 1));
    this.layOut();
  }

  layOut() {
    const measure = RANKINGS[this.order];
    const { rows } = this.trace;
    this.shown = measure ? rows.toSorted((a, b) => measure(b) - measure(a)) : [];
    if (!measure) {
      for (let row = rows[0]; row; row = rows[this.isFolded(row) ? row.end : row.index + 1]) this.shown.push(row);
    }
    $("rows").style.height = `${this.shown.length * ROW_HEIGHT}px`;
    $("calls").dataset.order = this.order;
    fill(
      $("scale"),
      measure ? "Compared" : [make("span", "", "0"), make("span", "", duration(this.trace.ms))],
    );
  }

  canFold(row) {
    return this.order === "tree" && row.children.length > 0;
  }

  isFolded(row) {
    return this.canFold(row) && this.folded.has(row.path);
  }

  toggle(row) {
    if (!this.canFold(row)) return;
    if (!this.folded.delete(row.path)) this.folded.add(row.path);
    this.layOut();
  }

  /** Selects a row, and unfolds and scrolls until it is in view. */
  reveal(row) {
    this.selected = row;
    const foldedBefore = this.folded.size;
    for (let above = row.parent; above && this.order === "tree"; above = above.parent) this.folded.delete(above.path);
    if (this.folded.size < foldedBefore) this.layOut();
    const { scrollTop, clientHeight } = this.element;
    const top = this.shown.indexOf(row) * ROW_HEIGHT;
    const bottom = top + ROW_HEIGHT - clientHeight;
    const isFar = top < scrollTop - 2 * ROW_HEIGHT || bottom > scrollTop + 2 * ROW_HEIGHT;
    this.element.scrollTop = isFar ? top - clientHeight / 2 : Math.max(Math.min(scrollTop, top), bottom);
    this.draw();
  }

  get rowsInView() {
    return Math.floor(this.element.clientHeight / ROW_HEIGHT);
  }

  draw() {
    if (!this.selected) return;
    const first = Math.max(Math.floor(this.element.scrollTop / ROW_HEIGHT) - 5, 0);
    const inView = this.shown.slice(first, first + this.rowsInView + 11);
    fill(
      $("rows"),
      inView.map((row, offset) => this.#row(row, first + offset)),
    );
    this.element.setAttribute("aria-activedescendant", `row-${this.selected.index}`);
  }

  #row(row, position) {
    const isTree = this.order === "tree";
    const tokens = tokensOf(isTree ? row.usage : row.own_usage);
    const cost = isTree ? costOf([row]) : costOf([{ usage: row.own_usage, knownCost: 0 }]);
    const cells = { took: duration(row.ms), time: duration(row.ownMs), tokens: tokens && shortCount(tokens), cost };
    const element = make(
      "div",
      `row ${row.status} ${row.kind}`,
      this.#label(row),
      Object.entries(cells).map(([name, text]) => make("span", `cell ${name}`, text)),
      make("span", "track", this.#bar(row)),
    );
    element.classList.toggle("match", this.matches.has(row));
    element.style.top = `${position * ROW_HEIGHT}px`;
    element.style.setProperty("--depth", isTree ? row.depth : 0);
    element.dataset.index = row.index;
    Object.assign(element, { id: `row-${row.index}`, role: "treeitem", ariaLevel: isTree ? row.depth + 1 : 1 });
    element.ariaSelected = row === this.selected;
    if (this.canFold(row)) element.ariaExpanded = !this.isFolded(row);
    return element;
  }

  #label(row) {
    const startsProcess = this.trace.hasProcesses && row.process !== row.parent?.process;
    row.gist ??= this.#gist(row).slice(0, GIST_CHARACTERS);
    const label = make(
      "span",
      "label",
      make("span", "twist", this.canFold(row) && icon("chevron")),
      kindIcon(row),
      make("span", "name", row.name.slice(0, GIST_CHARACTERS)),
      startsProcess && make("span", "tag", row.process.label),
      row.isOpen && make("span", `tag ${row.status}`, row.status),
      row.is_reused && tag("reused"),
      make("span", "gist", this.order === "tree" ? row.gist : (row.model ? row.parent : row).path),
    );
    this.search.mark(label);
    return label;
  }

  #gist(row) {
    if (row.error) return row.error;
    if (row.model) return this.conversations.gist(row);
    const json = this.trace.values.json(row.output) ?? "null";
    return json[0] === "{" || json[0] === "[" ? flattened(json) : textOf(json);
  }

  #bar(row) {
    const measure = RANKINGS[this.order];
    const [start, size, all] = measure ? [0, measure(row), measure(this.shown[0])] : [row.start, row.ms, this.trace.ms];
    const bar = make("span", "bar");
    bar.style.left = `${(100 * start) / (all || 1)}%`;
    bar.style.width = `${(100 * size) / (all || 1)}%`;
    return bar;
  }
}

/** What kind of call a row is; or, if it didn't succeed, how it ended. */
function kindIcon(row) {
  const element = make(
    "span",
    `kind ${row.kind} ${row.status}`,
    icon(row.status === "success" ? row.kind : row.status),
  );
  return Object.assign(titled(element, `${row.kind}, ${row.status}`), { role: "img" });
}
