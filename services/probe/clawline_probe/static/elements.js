// Building blocks. The scripts of this folder are joined into one module, in page.py's order.
// Text only ever enters the page as text nodes, so nothing in a workspace can become markup.

const { words, saved } = JSON.parse(document.getElementById("data").textContent);
const state = { language: "en", token: null, agent: "", session: "", predict: false };

/** `h("a.link", {href}, "text")`: an element, with classes, properties and children. */
function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  return fill(element, rest);
}

function fill(element, ...children) {
  const content = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) if (child || child === 0) content.append(child);
  element.replaceChildren(content);
  return element;
}

function format(template, values = {}) {
  return template.replace(/\{(\w+)\}/g, (_, name) => {
    if (name === "reason") return reasonText(values.reason, values.detail);
    if (typeof values[name] === "number") return number(values[name]);
    // A list that was cut short ends in English.
    return String(values[name]).replace(/ and (\d+) more(?=\)?$)/, (_, count) => say("and_more", { count: +count }));
  });
}

const say = (key, values) => format(words[state.language].page[key], values);
const reasonText = (key, detail) => key && format(words[state.language].reasons[key], { detail });
const number = (value) => (value === null ? say("unknown") : value.toLocaleString("en"));
const when = (ms) => (ms ? new Date(ms).toLocaleString(state.language) : "–");
const signed = (count) => say("token_count", { count: `${count > 0 ? "+" : ""}${number(count)}` });
const badge = (kind, text) => h(`span.badge.${kind}`, text);

/** One of our own sentences, with `commands` set as code. */
const withCode = (text) => text.split("`").map((bit, place) => (place % 2 ? h("code", bit) : bit));

function sized(element, percent) {
  element.style.width = `${percent}%`;
  return element;
}

function docsLink(path) {
  const link = { href: `https://docs.openclaw.ai/${path}`, target: "_blank", rel: "noreferrer" };
  return h("a.aside", link, `${say("docs")} ↗`);
}

function editorLink(path, line) {
  if (saved || !path) return null;
  const steps = path.split(/[\\/]/).filter(Boolean).map(encodeURIComponent);
  return h("a.aside", { href: `vscode://file/${steps.join("/")}:${line ?? 1}` }, say("open_editor"));
}

function card(id, title, docs, ...children) {
  return h("section.card", { id }, h("div.title", h("h2", title), docs && docsLink(docs)), children);
}

/** Fill `element` with what `make` gives, saying so while that takes and if it fails. */
async function load(element, make) {
  fill(element, h("p.muted", say("loading")));
  try {
    fill(element, await make());
  } catch (error) {
    fill(element, h("p.banner.error", { role: "alert" }, error.message));
  }
}

/** A fold whose content is made, and if need be fetched, when it is first opened. */
function fold(selector, summary, make) {
  const body = h("div.body");
  const details = h(selector, h("summary", summary), body);
  details.addEventListener("toggle", () => load(body, make), { once: true });
  return details;
}

async function ask(view, query = {}) {
  if (saved) return view === "text" ? saved.texts[query.id] : saved[view];
  const { agent, session, predict } = state;
  const parameters = new URLSearchParams({ agent, session, predict, ...query });
  const response = await fetch(`api/skills/system-prompt/${view}?${parameters}`, {
    headers: { Authorization: `Bearer ${state.token}` },
  }).catch((error) => Promise.reject(new Error(say("failed", { cause: error.message }))));
  if (response.status === 401) throw new Error(say("token_needed"));
  const body = await response.json();
  if (!response.ok) throw new Error(say("failed", { cause: body.error }));
  return body;
}

/** Where shown text comes from. It stands beside every text of the prompt. */
function sourceNote(probe) {
  const verified = probe.systemPromptVerified;
  return h(
    "p.source",
    badge("plain", probe.systemPromptSource),
    verified && badge("present", say("verified")),
    probe.sessionMeta.harnessChanged && badge("warning", `${say("harness")}: ${say("changed")}`),
    h("span.muted", say(`source_${verified ? "verified" : probe.systemPromptSource}`)),
  );
}

async function promptText(probe, id) {
  return [sourceNote(probe), h("pre.text", (await ask("text", { id })).text)];
}
