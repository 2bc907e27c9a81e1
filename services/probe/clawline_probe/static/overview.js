// The first screen: what the agent is for, where its tokens go, and what is wrong.

const FINDINGS_SHOWN = 4;

function purposeCard(probe) {
  const { purpose, sessionMeta: meta } = probe;
  const changed = meta.harnessChanged;
  const facts = [
    ["OpenClaw", probe.openclaw.version ?? probe.openclaw.generation],
    [say("model"), probe.model],
    [say("prompt_mode"), probe.promptMode],
    [say("session_tokens"), meta.totalTokens && number(meta.totalTokens)],
    ["stopReason", meta.stopReason],
    [say("harness"), changed !== null && changedBadge(changed)],
  ];
  const fact = (selector, [name, value]) => value && h(selector, h("dt", name), h("dd", value));
  return card(
    "purpose",
    say("purpose"),
    null,
    purpose
      ? [
          h("blockquote", purpose.name && h("strong", `${purpose.name}: `), purpose.quote),
          h("p.muted.small", say("purpose_label", purpose)),
        ]
      : h("p.muted", say("no_purpose")),
    h(
      "dl.facts",
      facts.map((pair) => fact("div", pair)),
      fact("div.wide", [say("workspace"), probe.workspaceDir]),
      fact("div.wide", ["errorMessage", meta.errorMessage]),
    ),
  );
}

function changedBadge(changed) {
  return changed ? badge("warning", say("changed")) : badge("present", say("same"));
}

function jumpTo(id) {
  document.getElementById(id).scrollIntoView();
}

function budgetBar(probe) {
  const { tokens, complete } = probe.totals;
  const scale = (complete ? 100 : 75) / (tokens || 1);
  const slice = (layer, label, count, title = label) => {
    const hint = `${title}: ${say("token_count", { count })}`;
    const element = h(`span.${layer}`, { title: hint }, count * scale > 11 && label);
    element.onclick = () => jumpTo(layer);
    return count > 0 && sized(element, count * scale);
  };
  const slices = probe.breakdown.map(({ id, tokens: count }) =>
    id === "workspace"
      ? probe.projectContext.map((file) => slice(id, file.name, file.tokens))
      : slice(id, "", count, say(`layer_${id}`)),
  );
  const shares = probe.breakdown.map((row) => `${say(`layer_${row.id}`)} ${number(row.tokens)}`);
  const picture = { role: "img", ariaLabel: shares.join(", ") };
  return h("div.bar", picture, slices, !complete && h("span.unknown", "?"));
}

function budgetCard(probe) {
  const { tokens, complete, contextTokens } = probe.totals;
  const percent = contextTokens && Math.max(1, Math.round((100 * tokens) / contextTokens));
  const legend = probe.breakdown.map((row) =>
    h(
      "button.legend",
      { onclick: () => jumpTo(row.id) },
      h(`span.swatch.${row.id}`),
      h("strong", say(`layer_${row.id}`)),
      h("span.muted", say(`who_${row.id}`)),
      h("span.figure", row.fromSize ? "~" : "", number(row.tokens)),
      h("span.figure.muted", complete && `${Math.round(row.percent)}%`),
    ),
  );
  const notes = [
    probe.predicted ? null : say("basis_recorded", { when: when(probe.reportGeneratedAt) }),
    say("estimate"),
    probe.breakdown.some((row) => row.fromSize) && say("from_size"),
  ];
  return card(
    "budget",
    [h("span.total", number(tokens)), " ", say(complete ? "total" : "total_partial")],
    null,
    complete && percent && h("p.muted.small", say("of_window", { percent })),
    budgetBar(probe),
    legend,
    h("p.muted.small", notes.filter(Boolean).join(" ")),
  );
}

function findingRow(probe, finding) {
  const [message, fix] = words[state.language].findings[finding.code];
  const place = probe.projectContext.findIndex((one) => finding.file && one.localPath === finding.file);
  const name = finding.file?.split(/[\\/]/).slice(finding.file.endsWith("SKILL.md") ? -2 : -1);
  const where = name && [name.join("/"), finding.line].filter(Boolean).join(":");
  const reveal = { onclick: () => revealFile(place, finding.line), title: say("show_file") };
  return h(
    "li.finding",
    badge(finding.severity, say(finding.severity)),
    h(
      "div",
      h("p", format(message, finding.values)),
      h("p.muted", h("strong", `${say("fix")}: `), withCode(format(fix, finding.values))),
      h(
        "p.small.muted.spaced",
        h("code", finding.code),
        place >= 0 ? h("button.link", reveal, where) : h("span", { title: finding.file }, where),
        finding.tokens > 0 && h("span", say("at_stake", { count: finding.tokens })),
        editorLink(finding.file, finding.line),
      ),
    ),
  );
}

function findingsCard(probe) {
  const rows = (findings) => h("ul.findings", findings.map((one) => findingRow(probe, one)));
  const [errors, warnings, notes] = ["error", "warning", "info"].map((severity) =>
    probe.findings.filter((finding) => finding.severity === severity),
  );
  const shown = [...errors, ...warnings.splice(0, FINDINGS_SHOWN - errors.length)];
  const rest = (key, findings) =>
    findings.length > 0 && fold("details", say(key, { count: findings.length }), () => rows(findings));
  return card(
    "findings",
    say("findings"),
    null,
    shown.length ? rows(shown) : h("p", badge("present", "✓"), " ", say("no_findings")),
    rest("more_warnings", warnings),
    rest("more_findings", notes),
  );
}
