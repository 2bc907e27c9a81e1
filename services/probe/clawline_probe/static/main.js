// The header, the choices that it offers, and the start.

/** Storage is barred in some frames and for some saved files. The page works without it. */
function remembered(area, key, value) {
  try {
    if (value) window[area].setItem(`clawline-probe-${key}`, value);
    return window[area].getItem(`clawline-probe-${key}`);
  } catch {
    return value;
  }
}

function choose(choice) {
  Object.assign(state, choice);
  const query = new URLSearchParams();
  for (const name of ["agent", "session", "predict"]) if (state[name]) query.set(name, state[name]);
  history.pushState(null, "", `?${query}`);
  render();
}

function pickers(probe) {
  const agents = probe.agents.map((id) => h("option", { selected: id === probe.agentId }, id));
  const onchange = (event) => choose({ agent: event.target.value, session: "" });
  const onclick = () => pickSession((session) => choose({ agent: probe.agentId, session }));
  const tab = (key, predict) => {
    const chosen = { ariaPressed: probe.predicted === predict, onclick: () => choose({ predict }) };
    return h("button", { ...chosen, disabled: !predict && !probe.sessionMeta.hasReport }, say(key));
  };
  return [
    h("label", say("agent"), h("select", { id: "agent", onchange }, agents)),
    h("label", say("session"), h("button.picker", { id: "session", onclick }, probe.sessionKey, " ▾")),
    h("span.tabs", tab("last_run", false), tab("next_run", true)),
    h("button", { id: "reload", onclick: render, title: say("reload"), ariaLabel: say("reload") }, "↻"),
  ];
}

function renderHeader(probe) {
  const root = document.documentElement;
  const switchLanguage = () => {
    state.language = remembered("localStorage", "language", state.language === "en" ? "zh" : "en");
    render();
  };
  const switchTheme = () => {
    const now = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches && "dark");
    root.dataset.theme = remembered("localStorage", "theme", now === "dark" ? "light" : "dark");
  };
  fill(
    document.querySelector("header"),
    h("h1", say("title")),
    probe && (saved ? h("code", probe.sessionKey) : pickers(probe)),
    h("span.grow"),
    h("button", { id: "language", onclick: switchLanguage }, say("other_language")),
    h("button", { id: "theme", onclick: switchTheme, title: say("theme"), ariaLabel: say("theme") }, "◐"),
  );
}

function render() {
  document.documentElement.lang = state.language === "zh" ? "zh-Hans" : "en";
  document.title = say("title");
  renderHeader(null);
  const content = fill(document.querySelector("main"), h("div.cards")).firstChild;
  load(content, async () => {
    const probe = await ask("probe", { texts: 0 });
    if (content.isConnected) renderHeader(probe);
    return [
      saved && h("p.banner.plain", say("saved_note")),
      probe.predicted && h("p.banner.warning", { id: "predicted" }, say("basis_predicted")),
      h("div.pair", purposeCard(probe), budgetCard(probe)),
      [findingsCard, filesCard, skillsCard, platformCard, toolsCard].map((make) => make(probe)),
      [controlsCard, promptCard, historyCard].map((make) => make(probe)),
    ];
  });
}

function start() {
  const query = new URLSearchParams(location.search);
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  // The token leaves the address bar at once, so that no screenshot or bookmark holds it.
  if (token) history.replaceState(null, "", location.pathname + location.search);
  const preferred = navigator.language.startsWith("zh") ? "zh" : "en";
  Object.assign(state, {
    token: remembered("sessionStorage", "token", token),
    language: remembered("localStorage", "language") || preferred,
    agent: query.get("agent") ?? "",
    session: query.get("session") ?? "",
    predict: ["1", "true"].includes(query.get("predict")),
  });
  document.documentElement.dataset.theme = remembered("localStorage", "theme") || "";
  render();
}

addEventListener("popstate", start);
start();
