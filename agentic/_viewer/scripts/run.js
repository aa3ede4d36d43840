// A run's page as a whole: what is selected, and what the keys, the buttons and the address do.

const ADDRESS_DELAY = 150;

class RunPage {
  matches = [];
  tree = new Tree((row) => this.select(row));
  #addressTimer;
  #drawnState;
  /** Whether only the first calls have come, and the reader has selected none of them. */
  #isWaiting = false;

  constructor(query = "") {
    $("search").value = query;
    this.search = new Search(query);
    setUpTheme();
    setUpDivider();
    this.#bindControls();
    document.onkeydown = (event) => this.trace && actOnKey(event, this.#keysFor(event.target));
    window.onhashchange = () => this.select(this.trace?.at(pathIn(location.hash)));
  }

  get selected() {
    return this.tree.selected;
  }

  /** Shows a trace, or a later state of the one that is shown. A partial one has only the first calls. */
  show(data, isPartial = false) {
    const before = this.#isWaiting ? undefined : this.selected;
    const wasAtEnd = before?.depth > 0 && before === this.tree.shown.at(-1) && this.trace.stopped.length > 0;
    this.trace = new Trace(data);
    this.conversations = new Conversations(this.trace);
    $("main").hidden = false;
    drawHeader(this.trace);
    this.tree.setTrace(this.trace, this.conversations);
    this.#findMatches();
    this.#drawControls();
    if (isPartial) {
      this.#showRow(this.trace.rows[0]); // the address stays, as its call may be yet to come
      this.#isWaiting = true;
    } else if (!before) {
      this.select(this.#opening());
    } else if (wasAtEnd && this.tree.order === "tree" && this.tree.shown.at(-1).path !== before.path) {
      this.select(this.tree.shown.at(-1));
    } else {
      this.#keep(before);
    }
    if (!before && PLACE !== "notebook" && document.activeElement === document.body) this.tree.element.focus();
  }

  select(row) {
    if (!row) return;
    this.#isWaiting = false;
    this.#showRow(row);
    if (PLACE !== "notebook") this.#setAddress();
  }

  #showRow(row) {
    this.tree.reveal(row);
    this.#drawDetails();
    this.#drawControls();
  }

  /** Browsers refuse more than a few changes of address a second, and a held key makes more. */
  #setAddress() {
    const hash = hashOf(this.selected.path);
    if (this.#addressTimer !== undefined || location.hash === hash) return;
    history.replaceState(null, "", hash);
    this.#addressTimer = setTimeout(() => {
      this.#addressTimer = undefined;
      if (location.hash === hash) this.#setAddress(); // unless the reader has gone to another meanwhile
    }, ADDRESS_DELAY);
  }

  /** The call in the address; or, for a run that went wrong, where it did. */
  #opening() {
    const { trace } = this;
    const named = trace.at(pathIn(location.hash));
    if (named) {
      // The list's search names a call for a hit in one of its prompts, and here those have rows of their own.
      const candidates = [named, ...named.children.filter((child) => child.model)];
      return candidates.find((row) => this.tree.matches.has(row)) ?? named;
    }
    const killed = trace.stopped.find((row) => row.status === "killed");
    if (trace.status === "killed" && killed) return killed;
    if (trace.opening !== null) return trace.rows[trace.opening];
    return trace.status === "running" ? trace.rows.at(-1) : trace.rows[0];
  }

  /** An update doesn't take the reader's place: the details are drawn again only if the call has changed. */
  #keep(before) {
    const row = this.trace.at(before.path) ?? this.trace.rows[0];
    this.tree.selected = row;
    this.tree.draw();
    this.#drawControls();
    if (this.#details().stateOf(row) === this.#drawnState) return this.#details().showFigures(row);
    const { scrollTop } = $("pane");
    this.#drawDetails();
    $("pane").scrollTop = scrollTop;
  }

  #drawDetails() {
    const hadFocus = $("pane").contains(document.activeElement);
    this.#details().show(this.selected);
    this.#drawnState = this.#details().stateOf(this.selected);
    if (hadFocus) $("pane").focus();
  }

  #details() {
    return new Details(this.trace, this.conversations, this.search, (row) => this.select(this.trace.at(row.path)));
  }

  #drawControls() {
    const { trace, tree, matches } = this;
    const at = matches.indexOf(this.selected);
    const found = at >= 0 ? `${count(at + 1)} of ${count(matches.length)}` : `${count(matches.length)} found`;
    fill($("found"), this.search.query && found);
    $("previous").hidden = $("next").hidden = matches.length < 2;
    const stopped = trace.stopped.some((row) => row.status === "running") ? "Where it is" : "Where it stopped";
    const otherwise = trace.stopped.length ? stopped : "No errors";
    fill($("error"), trace.errors.length ? `Next error (${count(trace.errors.length)})` : otherwise);
    $("error").disabled = !trace.errors.length && !trace.stopped.length;
    $("error").classList.toggle("error", trace.errors.length > 0);
    fill($("fold"), tree.folded.size ? "Unfold all" : "Fold all");
    for (const choice of $("orders").children) choice.ariaPressed = choice.dataset.order === tree.order;
  }

  #findMatches() {
    this.matches = this.search.rows(this.trace, this.conversations);
    Object.assign(this.tree, { search: this.search, matches: new Set(this.matches) });
  }

  #searchFor(query) {
    this.search = new Search(query);
    this.#findMatches();
    this.select(this.search.namedRow(this.trace) ?? this.matches[0] ?? this.selected);
  }

  /** Selects the next of these rows, and the first after the last. */
  #step(rows, backwards) {
    const { index } = this.selected;
    if (backwards) this.select(rows.findLast((row) => row.index < index) ?? rows.at(-1));
    else this.select(rows.find((row) => row.index > index) ?? rows[0]);
  }

  #stepToTrouble(backwards) {
    this.#step(
      [...this.trace.errors, ...this.trace.stopped].sort((a, b) => a.index - b.index),
      backwards,
    );
  }

  #move(distance) {
    const { shown } = this.tree;
    this.select(shown[Math.max(Math.min(shown.indexOf(this.selected) + distance, shown.length - 1), 0)]);
  }

  /** Asking for the same ranking again goes back to the tree, at the selected call. */
  #orderBy(order) {
    this.tree.order = order === this.tree.order ? "tree" : order;
    this.tree.layOut();
    this.select(this.tree.order === "tree" ? this.selected : this.tree.shown[0]);
  }

  #foldAll() {
    const { tree, trace } = this;
    const parents = trace.rows.filter((row) => row.children.length);
    const inner = parents.filter((row) => row.depth > 0);
    tree.folded = new Set(tree.folded.size ? [] : (inner.length ? inner : parents).map((row) => row.path));
    tree.order = "tree";
    tree.layOut();
    this.select(tree.shown.findLast((row) => row.index <= this.selected.index));
  }

  #bindControls() {
    $("search").oninput = () => this.#searchFor($("search").value);
    $("previous").onclick = () => this.#step(this.matches, true);
    $("next").onclick = () => this.#step(this.matches);
    $("error").onclick = () => this.#stepToTrouble();
    $("fold").onclick = () => this.#foldAll();
    for (const choice of document.querySelectorAll("#orders [data-order], #columns [data-order]")) {
      choice.onclick = () => this.#orderBy(choice.dataset.order);
    }
  }

  #keysFor(target) {
    const { tree } = this;
    const toTree = () => tree.element.focus();
    if (target === $("search")) {
      return { Enter: (event) => this.#step(this.matches, event.shiftKey), Escape: toTree, ArrowDown: toTree };
    }
    const isForTree = target === document.body || $("calls").contains(target);
    return {
      "/": () => $("search").select(),
      n: () => this.#step(this.matches),
      N: () => this.#step(this.matches, true),
      e: () => this.#stepToTrouble(),
      E: () => this.#stepToTrouble(true),
      s: () => this.#orderBy("time"),
      t: () => this.#orderBy("tokens"),
      c: () => this.#orderBy("cost"),
      f: () => this.#foldAll(),
      d: () => $("pane").focus(),
      Escape: toTree,
      ...(isForTree && this.#treeKeys(target === tree.element)),
    };
  }

  /** They work from the buttons above the tree too, except the two that press a button. */
  #treeKeys(hasFocus) {
    const { tree, selected } = this;
    const isUnfolded = tree.canFold(selected) && !tree.isFolded(selected);
    const toggle = () => {
      tree.toggle(selected);
      this.select(selected);
    };
    return {
      ArrowDown: () => this.#move(1),
      ArrowUp: () => this.#move(-1),
      PageDown: () => this.#move(tree.rowsInView),
      PageUp: () => this.#move(-tree.rowsInView),
      Home: () => this.#move(-Infinity),
      End: () => this.#move(Infinity),
      ArrowLeft: () => (isUnfolded ? toggle() : this.select(selected.parent)),
      ArrowRight: () => (isUnfolded ? this.#move(1) : toggle()),
      ...(hasFocus && { Enter: toggle, " ": toggle }),
    };
  }
}
