// Starts a run's page on the local server, and follows the run as it changes.

signIn().then(() => {
  const parameters = new URLSearchParams(location.search);
  const page = new RunPage(parameters.get("text") ?? "");
  let version = "";
  const update = async () => {
    const answer = await ask("run", { id: parameters.get("id") ?? "", version });
    version = answer.version;
    if (answer.trace) page.show(answer.trace, answer.is_partial);
    if (answer.is_partial) await update();
  };
  $("back").search = sessionStorage.filters ?? "";
  keepDoing(update);
});
