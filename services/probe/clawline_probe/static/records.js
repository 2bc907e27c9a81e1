// What is kept over time: the history of changes, and the agent's sessions.

const diffLine = (line) => h(`div.${{ "+": "added", "-": "removed" }[line[0]] ?? "muted"}`, line);

function breakNote(broken) {
  const part = broken.part.split(/[\\/]/).pop();
  return h("p.banner.plain", say("cache_break", { ...broken, part }));
}

function historyStep(step) {
  const part = ({ name, change, tokens, diff }) => [
    h("h3", `${name}: ${say(`part_${change}`)}, ${signed(tokens)}`),
    diff.length > 0 && h("div.text", diff.map(diffLine)),
  ];
  const names = step.parts.map((one) => one.name).join(", ");
  const note = [badge("plain", say(`series_${step.series}`)), " ", names];
  return itemRow(when(step.at), note, signed(step.tokens), () => [
    step.cacheBreak && breakNote(step.cacheBreak),
    step.parts.map(part),
  ]);
}

function historyCard(probe) {
  const steps = h("div");
  load(steps, async () => {
    const { changes } = await ask("history");
    return changes.length ? changes.map(historyStep) : h("p.muted", say("no_history"));
  });
  const broken = probe.cacheBreak;
  return card(
    "history",
    say("history"),
    "reference/prompt-caching",
    broken && [
      h("h3", say("since_previous_run")),
      breakNote(broken),
      h("div.text", diffLine(`-${broken.before}`), diffLine(`+${broken.after}`)),
    ],
    steps,
  );
}

function sessionRow(session, choose) {
  return h(
    "tr",
    h(
      "td",
      h("button.link", { onclick: () => choose(session.key) }, session.key),
      h("div.small.muted", session.workspaceDir),
      h("div.small.removed", session.errorMessage),
    ),
    h("td", when(session.updatedAt)),
    h("td.figure", session.totalTokens === null ? "–" : [number(session.totalTokens), h("span.unit", " ", say("tokens"))]),
    h("td", session.stopReason ?? "–"),
    h("td", session.harnessChanged === null ? "–" : changedBadge(session.harnessChanged)),
  );
}

function pickSession(choose) {
  const results = h("div");
  const search = h("input", { type: "search", placeholder: say("search"), ariaLabel: say("search") });
  const close = h("button", { onclick: () => dialog.close() }, say("close"));
  const dialog = h("dialog", h("div.title", h("h2", say("sessions")), search, close), results);
  const titles = [say("session"), say("updated"), say("tokens"), "stopReason", say("harness")];
  const pick = (key) => {
    dialog.close();
    choose(key);
  };
  const table = async (earlier) => {
    const page = await ask("sessions", { search: search.value, offset: earlier.length });
    const sessions = [...earlier, ...page.sessions];
    const more = h("button", { onclick: () => show(sessions) }, say("more"));
    return [
      h("table", h("tr", titles.map((title) => h("th", title))), sessions.map((one) => sessionRow(one, pick))),
      h(
        "p.spaced.muted",
        h("span", say("sessions_shown", { shown: sessions.length, total: page.total })),
        sessions.length < page.total && more,
      ),
    ];
  };
  // Each answer has its own element, so a slow one cannot replace a later one.
  const show = (earlier) => load(fill(results, h("div")).firstChild, () => table(earlier));
  let typing;
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => show([]), 200);
  };
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  show([]);
}
