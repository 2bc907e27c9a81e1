// The layers of the harness, the user's own first.

function layerCard(layer, title, docs, ...children) {
  const heading = [h(`span.swatch.${layer}`), title, h("span.who", say(`who_${layer}`))];
  return card(layer, heading, docs, children);
}

function revealFile(place, line) {
  const details = document.querySelectorAll("details.file")[place];
  details.show(line);
}

function fileRow(probe, file, largest) {
  const share = (chars) => (100 * chars) / largest;
  const lostChars = file.rawChars - Math.min(file.rawChars, file.injectedChars);
  const body = h("div.body");
  const summary = h(
    "summary.file-row",
    h("strong", file.name),
    h("span", badge(file.state, say(`state_${file.state}`)), h("span.muted", reasonText(file.reason))),
    h(
      "span.gauge",
      sized(h("span.workspace"), share(file.injectedChars)),
      sized(h(file.state === "cut" ? "span.gone" : "span.unused"), share(lostChars)),
    ),
    [file.rawChars, file.injectedChars, file.tokens].map((size) => h("span.figure", number(size))),
  );
  const details = h("details.file", summary, body);
  const view = (line) => load(body, () => fileView(probe, file, line));
  details.ontoggle = () => body.hasChildNodes() || view();
  details.show = async (line) => {
    details.open = true;
    await view(line);
    details.scrollIntoView();
    details.querySelector(".marked")?.scrollIntoView({ block: "nearest" });
  };
  return details;
}

function filesCard(probe) {
  const files = probe.projectContext;
  const largest = Math.max(1, ...files.flatMap((file) => [file.rawChars, file.injectedChars]));
  const mapItem = (item) =>
    h(
      item.exists ? "li" : "li.absent",
      h("code", item.name),
      h("span.muted", reasonText(item.reason), item.exists ? "" : ` (${say("map_absent")})`),
    );
  return layerCard(
    "workspace",
    "Project Context",
    "concepts/agent-workspace",
    h("p.muted", say("files_note", probe.caps)),
    h(
      "div.file-row.head",
      [say("file"), "", ""].map((title) => h("span", title)),
      ["raw", "injected", "tokens"].map((key) => h("span.figure", say(key))),
    ),
    files.map((file) => fileRow(probe, file, largest)),
    probe.workspaceMap.length > 0 && [h("h3", say("map")), h("ul.map", probe.workspaceMap.map(mapItem))],
  );
}

/** A named row with its tokens, which opens if there is something to show. */
function itemRow(name, note, tokens, make) {
  const cells = [h("strong", name), h("span.muted", note), h("span.figure", tokens)];
  return make ? fold("details.item", cells, make) : h("div.item", cells);
}

const tokenCount = (count, fromSize) =>
  count !== null && (fromSize ? "~" : "") + say("token_count", { count });

function listedSkill(skill) {
  const file = async () => [
    h(
      "div.title",
      h("span.muted", say("skill_file", { bytes: skill.fileBytes })),
      editorLink(skill.localPath),
    ),
    h("pre.text", (await ask("text", { id: skill.textId })).text),
  ];
  const tokens = tokenCount(skill.tokens, skill.description === null);
  return itemRow(skill.name, skill.description, tokens, skill.textId && !saved && file);
}

function skillsCard(probe) {
  const absentRow = (skill) =>
    itemRow(skill.name, reasonText(skill.reason, skill.detail), editorLink(skill.localPath, skill.line));
  const absent = (key, shipped) => {
    const skills = probe.absentSkills.filter((skill) => skill.shipped === shipped);
    const title = say(key, { count: skills.length });
    const details = fold("details", title, () => skills.map(absentRow));
    details.open = !shipped && skills.length <= 20;
    return skills.length > 0 && details;
  };
  const listed = probe.skillsDetail;
  return layerCard(
    "skills",
    say("skills"),
    "tools/skills",
    h("p.muted", say("skills_note")),
    fold("details", say("skills_listed", { count: listed.length }), () => [
      sourceNote(probe),
      listed.map(listedSkill),
    ]),
    absent("skills_absent_own", false),
    absent("skills_absent_shipped", true),
  );
}

function platformCard(probe) {
  const sections = probe.platformSections.filter((part) => part.textId || part.chars === null);
  const row = (part) =>
    itemRow(
      part.name,
      part.name === "Safety" && badge("warning", say("advisory")),
      tokenCount(part.tokens),
      part.textId && (() => promptText(probe, part.textId)),
    );
  return layerCard(
    "core",
    say("layer_core"),
    "concepts/system-prompt",
    probe.systemPromptSource !== "transcript" && h("p.muted", withCode(say("sections_named"))),
    fold("details", say("sections_count", { count: sections.length }), () => sections.map(row)),
  );
}

function toolsCard(probe) {
  const tools = [...probe.toolsDetail].sort((a, b) => b.tokens - a.tokens);
  const schema = async (id) => {
    const { text } = await ask("text", { id });
    try {
      return h("pre.text", JSON.stringify(JSON.parse(text), null, 2));
    } catch {
      return h("pre.text", text); // Masking can leave it no longer JSON.
    }
  };
  const row = (tool) =>
    itemRow(tool.name, "", tokenCount(tool.tokens, !tool.textId), tool.textId && (() => schema(tool.textId)));
  return layerCard(
    "tools_schema",
    say("layer_tools_schema"),
    "concepts/context",
    h("p.muted", say("tools_note")),
    probe.predicted
      ? h("p", say("tools_unknown"))
      : fold("details", say("tools_count", { count: tools.length }), () => tools.map(row)),
  );
}

const CONTROL_DOCS = {
  tool_policy: "gateway/config-tools",
  exec_approvals: "tools/exec-approvals",
  sandbox: "gateway/sandboxing",
  channels: "channels/pairing",
};

function controlsCard(probe) {
  const row = ({ id, settings }) =>
    itemRow(
      say(id),
      settings.length ? settings.map((line) => h("div", h("code", line))) : say(`${id}_default`),
      docsLink(CONTROL_DOCS[id]),
    );
  const note = h("p.muted", say("controls_note"));
  return probe.controls.length > 0 && card("controls", say("controls"), null, note, probe.controls.map(row));
}

function promptCard(probe) {
  const shown = h("div");
  const show = () => load(shown, async () => h("pre.text", (await ask("text", { id: "prompt" })).text));
  const copy = h("button", say("copy"));
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText((await ask("text", { id: "prompt" })).text);
      copy.textContent = say("copied");
    } catch {
      await show();
      getSelection().selectAllChildren(shown);
      copy.textContent = say("copy_by_hand");
    }
  };
  return card(
    "prompt",
    say("prompt"),
    null,
    sourceNote(probe),
    probe.systemPromptSource !== "none" &&
      h("p.spaced", h("button", { onclick: show }, say("view")), copy, h("span.muted", say("prompt_note"))),
    shown,
  );
}
