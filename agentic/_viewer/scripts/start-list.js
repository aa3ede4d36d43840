// The list of runs as a whole: its filters, which the address keeps, and asking the server for it.

const PAGE_OF_RUNS = 100;
const TYPING_DELAY = 250;

class ListPage {
  form = $("filters");
  limit = PAGE_OF_RUNS;
  foldedSessions = new Set();
  groups = [];
  /** Counts the questions, so that the answer to an earlier one is dropped. */
  asked = 0;
  #typingTimer;
  #isUnanswered = true;

  constructor() {
    for (const [name, value] of new URLSearchParams(location.search)) {
      const field = [...this.form.elements].find((element) => element.name === name);
      if (field) Object.assign(field, field.type === "checkbox" ? { checked: true } : { value });
    }
    sessionStorage.filters = location.search; // for the way back from a run
    this.form.oninput = () => {
      clearTimeout(this.#typingTimer);
      this.#typingTimer = setTimeout(() => this.#filtersChanged(), TYPING_DELAY);
    };
    $("more").onclick = () => this.#showMore();
    $("runs").onclick = (event) => {
      if (event.target.closest("a, button") || String(getSelection())) return;
      event.target.closest("tr")?.querySelector(".opener").click();
    };
    document.onkeydown = (event) => actOnKey(event, this.#keysFor(event.target));
  }

  get filters() {
    return Object.fromEntries([...new FormData(this.form)].filter(([, value]) => value));
  }

  /** New runs appear by themselves, but a search isn't made again. */
  async refresh() {
    if (!this.filters.text || this.#isUnanswered) await this.#load();
  }

  #filtersChanged() {
    history.replaceState(null, "", `/?${new URLSearchParams(this.filters)}`);
    sessionStorage.filters = location.search;
    this.limit = PAGE_OF_RUNS;
    reportingTrouble(() => this.#load());
  }

  async #showMore() {
    const shown = $("runs").querySelectorAll(".opener").length;
    this.limit += PAGE_OF_RUNS;
    await reportingTrouble(() => this.#load(this.searchedUntil));
    $("runs").querySelectorAll(".opener")[shown]?.focus();
  }

  /** A search is answered a part at a time, and goes on with the runs from `before` back. */
  async #load(before) {
    const { filters } = this;
    const asked = ++this.asked;
    const parameters = { ...filters, limit: this.limit, ...(before !== undefined && { before }) };
    this.#isUnanswered = false;
    const answer = await ask("runs", parameters).catch((error) => {
      this.#isUnanswered = true;
      throw error;
    });
    if (asked !== this.asked) return;
    this.groups = before === undefined ? answer.groups : [...this.groups, ...answer.groups];
    const isUnfinished = answer.searched < answer.to_search;
    const goesOn = isUnfinished && this.groups.length < this.limit;
    this.searchedUntil = isUnfinished ? answer.before : undefined;
    this.#drawRows();
    this.#drawSummary(answer);
    $("more").hidden = !(answer.has_more || (isUnfinished && !goesOn));
    if (goesOn) await this.#load(answer.before);
  }

  #drawRows() {
    const { text } = this.filters;
    const state = JSON.stringify([this.groups, [...this.foldedSessions], text]);
    if (state === this.drawn) return;
    this.drawn = state;
    const focused = document.activeElement.dataset.key;
    const rows = this.groups.map((group) => {
      const isSession = group.session !== undefined;
      const isOpen = !this.foldedSessions.has(group.session);
      const runs = group.runs.map((run) => [
        runRow(run, isSession, text),
        run.hits.map((hit) => hitRow(run, hit, text)),
      ]);
      return [isSession && sessionRow(group, isOpen, () => this.#toggle(group.session)), isOpen && runs];
    });
    const openers = [...fill($("runs"), rows).querySelectorAll(".opener")];
    openers.find((element) => element.dataset.key === focused)?.focus({ preventScroll: true });
  }

  #drawSummary({ totals, saved, searched, to_search, problems }) {
    const facts = totals
      ? [
          counted(totals.count, "run"),
          totals.failed > 0 && `${count(totals.failed)} failed`,
          totals.tokens > 0 && `${shortCount(totals.tokens)} tokens`,
          totalCost(totals).replace("?", ""),
        ]
      : [`${counted(this.groups.length, "run")} found`];
    fill($("about"), make("span", "", facts.filter(Boolean).join(" · ")));
    fill($("notices"), problems.length > 0 && make("p", "notice", `Left out: ${problems.join(" · ")}`));
    const nothing = saved ? "No run matches." : "No run has been saved here yet. New ones appear by themselves.";
    const progress = searched < to_search && `Searched ${count(searched)} of ${counted(to_search, "run")}.`;
    fill($("progress"), progress || (!this.groups.length && nothing));
  }

  #toggle(session) {
    if (!this.foldedSessions.delete(session)) this.foldedSessions.add(session);
    this.#drawRows();
  }

  #keysFor(target) {
    const move = (distance) => () => {
      const openers = [...$("runs").querySelectorAll(".opener")];
      const at = openers.indexOf(target.closest("tr")?.querySelector(".opener"));
      openers[Math.max(Math.min(at + distance, openers.length - 1), 0)]?.focus();
    };
    if (target.tagName === "SELECT") return {};
    if (this.form.contains(target)) return { ArrowDown: move(1), Escape: move(1) };
    const search = () => this.form.elements.text.select();
    return { ArrowDown: move(1), ArrowUp: move(-1), Home: move(-Infinity), End: move(Infinity), "/": search };
  }
}

setUpTheme();
signIn().then(() => {
  const page = new ListPage();
  keepDoing(() => page.refresh());
});
