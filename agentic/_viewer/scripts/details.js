// The pane that shows the selected call in full.

class Details {
  constructor(trace, conversations, search, select) {
    Object.assign(this, { trace, conversations, search, select, blocks: new Blocks(search) });
  }

  show(row) {
    const content = make("div", "content", this.#error(row), row.model ? this.#modelCall(row) : this.#call(row));
    const pane = fill($("pane"), this.#head(row), content);
    pane.scrollTop = 0;
    this.search.mark(pane);
    // The path has the names of the callers too, so a hit further down comes first.
    const hit = content.querySelector("mark");
    if (!hit || this.search.namedRow(this.trace) === row) return;
    const [box, place] = [pane, hit].map((element) => element.getBoundingClientRect());
    if (place.bottom > box.bottom - 20) pane.scrollTop = place.top - box.top - box.height / 3;
  }

  /** They change for as long as the call runs. */
  showFigures(row) {
    fill($("pane").querySelector(".figures"), this.#figures(row));
  }

  /** A text that changes when a live run has more to show for this row, other than figures. */
  stateOf(row) {
    const related = row.model ? this.conversations.toolRows(row) : [row.children.findLast((child) => child.model)];
    return JSON.stringify([row.marks, [row, ...related].map((each) => [each?.path, each?.status, each?.usage])]);
  }

  #head(row) {
    const address = () => location.href.split("#")[0] + hashOf(row.path);
    const copiers = [
      this.blocks.copier("Copy path", () => row.path),
      PLACE !== "notebook" && this.blocks.copier("Copy link", address),
    ];
    const name = make(
      "div",
      "name",
      kindIcon(row),
      make("b", "", row.name),
      badge(row.status),
      row.is_reused && tag("reused"),
    );
    return make(
      "div",
      "head",
      make("div", "heading", name, make("span", "copiers", copiers)),
      make("h2", "", row.path),
      make("dl", "figures", this.#figures(row)),
    );
  }

  #figures(row) {
    const { usage, model } = row;
    const some = (number) => number > 0 && count(number);
    const hasTokens = tokensOf(usage) > 0;
    return [
      figure(row.isOpen ? "Ran for" : "Took", duration(row.ms)),
      figure("Own time", row.children.length > 0 && duration(row.ownMs)),
      figure("First chunk", typeof model?.first_chunk_ms === "number" && duration(model.first_chunk_ms)),
      figure("Started at", duration(row.start)),
      figure("Tokens", hasTokens && `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`),
      figure("Cache read", some(usage?.cache_read_tokens)),
      figure("Cache write", some(usage?.cache_write_tokens)),
      figure("Reasoning", some(usage?.reasoning_tokens)),
      figure("Cost", costOf([row]).replace("?", "unknown")),
    ];
  }

  #error(row) {
    if (!row.error) return undefined;
    const copy = this.blocks.copier("Copy", () => row.stack ?? row.error);
    const body = make(
      "div",
      "failure",
      this.blocks.text(row.error, "summary"),
      row.stack && this.blocks.text(row.stack.trimEnd()),
    );
    return this.blocks.section(row.status === "cancelled" ? "Cancelled" : "Error", body, copy);
  }

  #call(row) {
    const { blocks } = this;
    const [args, output] = [row.args, row.output].map((value) => this.trace.values.json(value));
    return [
      row.function.doc && blocks.text(row.function.doc, "prose doc"),
      args === undefined && withheld(),
      blocks.section(
        "Arguments",
        blocks.members(args),
        blocks.copier("Copy", () => args),
      ),
      blocks.section(
        "Output",
        output && blocks.value(output),
        blocks.copier("Copy", () => textOf(output) || output),
      ),
      row.marks && this.#marks(row.marks),
      this.#conversation(row),
      blocks.section("Session", blocks.members(row.session)),
      this.#about(row, [
        ["Code", row.function.code],
        ["Tool call id", row.tool_call_id],
      ]),
    ];
  }

  #modelCall(row) {
    const hasContent = Object.keys(row.model.content).length > 0;
    return [
      hasContent ? this.#view(row).turn() : row.parent.args === undefined && withheld(),
      this.#about(row, row.model.facts),
    ];
  }

  /** A call's last request has all that its model was told. */
  #conversation(row) {
    const calls = row.children.filter((child) => child.model);
    const last = calls.at(-1);
    if (!last || !Object.keys(last.model.content).length) return undefined;
    const label = calls.length > 1 ? `As of the last of ${count(calls.length)} model calls` : "Go to the model call";
    return this.blocks.section(
      "Conversation",
      this.#view(last).transcript(),
      button("quiet", label, () => this.select(last)),
    );
  }

  #view(row) {
    return new ConversationView(row, this.conversations, this.blocks, this.select);
  }

  #marks({ annotations, logs, dropped_logs, scores }) {
    const score = ({ name, value, comment }) => [
      name,
      [make("b", "", String(value)), comment && this.blocks.text(comment, "prose")],
    ];
    const dropped = dropped_logs > 0 && make("p", "aside", `${counted(dropped_logs, "earlier line")} did not fit.`);
    return [
      this.blocks.section("Scores", this.blocks.table(scores.map(score))),
      this.blocks.section("Annotations", this.blocks.members(annotations)),
      this.blocks.section("Logs", logs.length > 0 && [this.#logs(logs), dropped]),
    ];
  }

  #logs(logs) {
    const line = ({ time, level, logger, message }) => {
      const severity = { WARNING: "cancelled", ERROR: "error", CRITICAL: "error" }[level];
      const source = [make("span", "caption", duration(time)), make("b", "", level), make("span", "", logger)];
      return make(
        "div",
        typeof severity === "string" ? `log ${severity}` : "log",
        source,
        this.blocks.text(message, "line"),
      );
    };
    const hasHit = ({ level, logger, message }) => [level, logger, message].some(this.search.isIn);
    const rest = this.blocks.folded(logs.slice(PAGE_OF_ITEMS), (number) => counted(number, "more line"), line, hasHit);
    return make("div", "logs", logs.slice(0, PAGE_OF_ITEMS).map(line), rest);
  }

  #about(row, facts) {
    const all = [...facts, ["Process", row.process.label], ["Span id", row.span]].filter(([, fact]) => fact);
    const lines = all.map(([label, fact]) => [make("dt", "", label), make("dd", "", fact)]);
    return this.blocks.section("About", all.length > 0 && make("dl", "facts", lines));
  }
}

function withheld() {
  return make("p", "aside", "This call was traced, but its values were not saved.");
}
