// The top of a run's page, which covers the whole trace.

function drawHeader(trace) {
  document.title = visible(`${trace.name} · ${trace.status}`);
  fill($("name"), trace.name);
  fill($("status"), badge(trace.status));
  fill($("about"), trace.start_time > 0 && make("span", "", clock(trace.start_time)), make("code", "", trace.trace_id));
  const tokens = trace.tops.reduce((sum, top) => sum + tokensOf(top.usage), 0);
  const some = (number) => number > 0 && count(number);
  fill(
    $("totals"),
    figure("Took", duration(trace.ms)),
    figure("Calls", count(trace.rows.length - trace.modelCalls.length)),
    figure("Model calls", some(trace.modelCalls.length)),
    figure("Tokens", some(tokens)),
    figure("Cost", costOf(trace.tops).replace("?", "unknown")),
    figure("Errors", some(trace.errors.length), "error"),
    figure("Processes", trace.hasProcesses && count(new Set(trace.processes.map((each) => each.label)).size)),
    recoveryFigure(trace),
    sessionFigures(trace),
    scoreFigures(trace),
  );
  const notices = [...trace.notices, ...deaths(trace)];
  fill(
    $("notices"),
    notices.map((notice) => make("p", "notice", notice)),
  );
}

function recoveryFigure({ recovers }) {
  if (!recovers) return undefined;
  const id = recovers.slice(0, 8);
  const address = `/run?${new URLSearchParams({ id: recovers })}`;
  return figure("Recovers", PLACE === "server" ? link("", address, id) : id, "mark");
}

function sessionFigures(trace) {
  const session = membersOf(trace.rows.find((row) => row.session)?.session);
  const filter = (label, name, value) => {
    const shown = PLACE === "server" ? link("", `/?${new URLSearchParams({ [name]: value })}`, value) : value;
    return figure(label, value && shown, "mark");
  };
  return [filter("Session", "session", textOf(session.get("id"))), filter("User", "user", textOf(session.get("user")))];
}

/** Of several scores with one name, the latest counts. */
function scoreFigures(trace) {
  const scores = trace.rows.flatMap((row) => row.marks?.scores ?? []).sort((a, b) => a.time - b.time);
  const latest = new Map(scores.map((score) => [score.name, String(score.value)]));
  return [...latest].slice(0, 6).map(([name, value]) => figure(name, value, "mark"));
}

function deaths(trace) {
  const killed = trace.stopped.filter((row) => row.status === "killed");
  return [...Map.groupBy(killed, (row) => row.process)].slice(0, 3).map(([process, rows]) => {
    const who = trace.hasProcesses ? `The process ${process.label}` : "The process";
    const others = rows.length > 1 ? ` and ${counted(rows.length - 1, "other call")}` : "";
    return `${who} stopped after ${clock(trace.start_time + process.last_seen / 1000)}, in ${rows[0].path}${others}.`;
  });
}
