// The page's frame: the address, the header, the state of the link, and one view at a time.

import { Agents } from "./agents.js";
import { Board } from "./board.js";
import { h, show } from "./dom.js";
import { follow, get } from "./feed.js";
import { empty } from "./parts.js";
import { language, say, speak } from "./words.js";
import { NARROW, Workflow } from "./workflow.js";

const [header, notice, main] = ["header", "#notice", "main"].map((name) => document.querySelector(name));
const DARK = matchMedia("(prefers-color-scheme: dark)");
const RETRY_MS = 2000;

const app = {
  view: null,
  loaded: false,
  error: null,
  link: "connecting",
  health: null,
  counts: {},
  queue: Promise.resolve(),

  /** One step at a time, so that a change is never overwritten by an older answer. */
  enqueue(step) {
    const { view } = app;
    app.queue = app.queue.then(async () => {
      if (view !== app.view) return;
      try {
        await step();
      } catch (error) {
        if (view !== app.view) return;
        app.error = error;
        if (!(error.status < 500)) setTimeout(() => view === app.view && app.error && app.reload(), RETRY_MS);
      }
      if (view === app.view) draw();
    });
  },

  reload() {
    const { view } = app;
    if (view.reloading) return;
    view.reloading = true;
    app.enqueue(async () => {
      view.reloading = false;
      await view.load();
      if (view === app.view) Object.assign(app, { loaded: true, error: null });
    });
  },
};

function navigate() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, first, second] = path.split("/").map((part) => part || undefined);
  if (name === "workflows" && first) app.view = new Workflow(first);
  else if (name === "agents") app.view = new Agents(app, first, second);
  else app.view = new Board(app, Object.fromEntries(new URLSearchParams(search)));
  Object.assign(app, { loaded: false, error: null, moved: true, queue: Promise.resolve() });
  app.reload();
}

function onChange(change) {
  app.health = change.health ?? app.health;
  app.counts = change.counts ?? app.counts;
  // What was not found may have just come to be.
  if (change.reset || (app.error?.status === 404 && (change.workflows.length || change.sessions.length))) app.reload();
  else app.enqueue(() => app.loaded && app.view.apply(change));
  if (change.reset) get("workflows", { limit: 1 }).then(({ counts }) => ((app.counts = counts), drawFrame()), () => {});
  drawFrame();
}

function onLink(link) {
  if (link === app.link) return;
  app.link = link;
  drawFrame();
}

function draw() {
  drawFrame();
  if (!app.loaded && !app.error) return;
  show(main, app.loaded ? app.view.draw() : failure(app.error));
  if (app.loaded) app.view.afterDraw?.();
  if (app.moved && document.activeElement === document.body && app.visited) main.focus({ preventScroll: true });
  if (app.moved) scrollTo(0, 0);
  Object.assign(app, { moved: false, visited: true });
}

function failure(error) {
  if (error.code === "CATCHING_UP") return empty(say("catching_up"), h("p", say("notice_catching_up")));
  if (error.status === 400 || error.status === 404) return empty(say("not_found"), h("p", error.message), h("a", { href: "#/" }, `← ${say("board")}`));
  return empty(say("lost"), h("p", error.status ? error.message : say("unreachable")));
}

function drawFrame() {
  const { waiting } = app.counts;
  const status = app.link === "lost" || !app.health || app.health.status === "ok" ? app.link : app.health.status;
  const tone = { live: "good", polling: "good", lost: "bad", stale: "bad", connecting: "plain" }[status] ?? "warn";
  const dark = (document.documentElement.dataset.theme ?? (DARK.matches ? "dark" : "light")) === "dark";
  const tab = (href, current, ...label) => h("a.tab", { href, "aria-current": current && "page" }, label);
  const inAgents = app.view instanceof Agents;
  document.title = `${waiting ? `(${waiting}) ` : ""}${app.view.title} · Clawline`;
  show(
    header,
    h("a.skip", { href: "#/", onclick: (event) => (event.preventDefault(), main.focus()) }, say("skip")),
    h("a.brand", { href: "#/", "aria-label": "Clawline" }, h("img", { src: "static/icon.svg", alt: "" }), h("span", "Clawline")),
    h("nav", tab("#/", !inAgents, say("board"), waiting > 0 && h("span.count.warn", waiting)), tab("#/agents", inAgents, say("agents"))),
    h("span.grow"),
    h(`span.link.${tone}`, { "data-link": status, title: say(status) }, h("span.dot"), h("span", say(status))),
    h("button", { type: "button", lang: language === "zh" ? "en" : "zh-CN", onclick: () => choose("language", language === "zh" ? "en" : "zh") }, say("other_language")),
    h("button.theme", { type: "button", "aria-label": say(dark ? "to_light" : "to_dark"), onclick: () => choose("theme", dark ? "light" : "dark") }, h("span")),
  );
  const down = Object.keys(app.health?.services ?? {}).filter((name) => app.health.services[name] === "down");
  const worthSaying = ["lost", "stale", "degraded"].includes(status) && (app.loaded || status !== "lost");
  show(notice, worthSaying && h(`p.${tone}`, say(`notice_${status}`, { services: down.join(", ") })));
  main.classList.toggle("outdated", status === "lost" || status === "stale");
}

async function choose(name, value) {
  localStorage.setItem(`clawline-${name}`, value);
  await applyChoices();
  draw();
}

async function applyChoices() {
  const theme = localStorage.getItem("clawline-theme");
  if (theme) document.documentElement.dataset.theme = theme;
  await speak(localStorage.getItem("clawline-language") ?? navigator.language);
}

await applyChoices();
navigate();
drawFrame();
addEventListener("hashchange", navigate);
addEventListener("keydown", (event) => {
  const search = document.querySelector(".search");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
NARROW.addEventListener("change", draw);
setInterval(() => document.hidden || draw(), 5000); // Times are shown as "ago".
follow(onChange, onLink);
