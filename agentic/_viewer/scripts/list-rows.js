// The rows of the list of runs: a session with its turns, a run, and a search's hits in that run.

function runAddress(run, path, text) {
  const parameters = new URLSearchParams({ id: run.id, ...(text && { text }) });
  return `/run?${parameters}${path ? hashOf(path) : ""}`;
}

/** The link or button that a row stands for. Its key finds it again when the list is drawn anew. */
function opener(element, key) {
  element.classList.add("opener");
  element.dataset.key = key;
  return element;
}

function totalCost({ cost, tokens, has_unknown_cost }) {
  if (has_unknown_cost) return cost ? `≥${dollars(cost)}` : "?";
  return tokens || cost ? dollars(cost) : "";
}

function figureCells(totals) {
  return [
    make("td", "figure", duration(totals.ms)),
    make("td", "figure calls", count(totals.calls)),
    make("td", "figure errors", totals.errors > 0 && count(totals.errors)),
    make("td", "figure tokens", totals.tokens > 0 && shortCount(totals.tokens)),
    make("td", "figure cost", totalCost(totals)),
  ];
}

function filterLink(name, value, className = "tag") {
  return titled(link(className, `/?${new URLSearchParams({ [name]: value })}`, value), `Runs of this ${name}`);
}

function runRow(run, isTurn, text) {
  const name = opener(
    link("", runAddress(run, run.hits[0]?.path, run.hits.length && text), run.name || "(no name)"),
    run.key,
  );
  const marks = [
    run.scores.map(([score, value]) => make("span", "tag model", `${score} ${value}`)),
    !isTurn && run.users.map((user) => filterLink("user", user, "tag user")),
    !isTurn && run.sessions.map((session) => filterLink("session", session)),
  ];
  return make(
    "tr",
    isTurn ? "turn" : "",
    make("td", "status", badge(run.status)),
    make("td", "run", name, make("span", "gist", run.input)),
    make("td", "marks", marks),
    make("td", "started", run.start_time > 0 && clock(run.start_time)),
    figureCells(run),
  );
}

function hitRow(run, hit, text) {
  const excerpt = make("span", "gist", hit.excerpt);
  new Search(text).mark(excerpt);
  const path = opener(link("", runAddress(run, hit.path, text), hit.path), `${run.key} ${hit.path} ${hit.field}`);
  const cell = make("td", "", path, hit.field, excerpt);
  cell.colSpan = [...document.querySelectorAll("th")].filter((heading) => heading.checkVisibility()).length - 1;
  return make("tr", "hit", make("td"), cell);
}

function sessionRow(group, isOpen, toggle) {
  const fold = opener(button("quiet", [icon("chevron"), "Session"], toggle), `session ${group.session}`);
  fold.ariaExpanded = isOpen;
  fold.ariaLabel = visible(`Session ${group.session}`);
  const about = [
    counted(group.count, "turn"),
    group.failed > 0 && `${count(group.failed)} failed`,
    group.count > group.runs.length && `the last ${group.runs.length} are below`,
  ];
  return make(
    "tr",
    "session",
    make("td", "status", fold),
    make(
      "td",
      "run",
      make("b", "", filterLink("session", group.session, "")),
      make("span", "gist", about.filter(Boolean).join(" · ")),
    ),
    make(
      "td",
      "marks",
      group.runs[0].users.map((user) => filterLink("user", user, "tag user")),
    ),
    make("td", "started", clock(group.runs[0].start_time)),
    figureCells(group),
  );
}
