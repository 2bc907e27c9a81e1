// One workflow: where it stands, how it got there, and what the host observed.

import { h } from "./dom.js";
import { get } from "./feed.js";
import { graph } from "./graph.js";
import { avatar, badge, command, moment, panel, stallOf, toneOf, withCode } from "./parts.js";
import { cause, clock, duration, named, number, phrase, say } from "./words.js";

export const NARROW = matchMedia("(max-width: 820px)");
// However long a workflow waited, the wait takes at most this share of the timeline's work.
const LONGEST_GAP = 0.04;

export class Workflow {
  constructor(id) {
    this.id = id;
  }

  get title() {
    return this.detail?.workflow.title ?? this.id;
  }

  async load() {
    this.detail = await get(`workflows/${encodeURIComponent(this.id)}`);
  }

  apply(change) {
    return change.workflows.some((card) => card.id === this.id) && this.load();
  }

  draw() {
    const { detail } = this;
    const { workflow } = detail;
    const stall = stallOf(workflow);
    const isOrMayCome = (items) => items.length > 0 || !workflow.outcome;
    return h(
      "div.page.workflow",
      h("a.back", { href: "#/" }, `← ${say("board")}`),
      h("div.headline", h("h1", workflow.title), h("div.line.standing", stall && badge(stall), badge(workflow.outcome ?? workflow.condition))),
      facts(detail),
      (workflow.reason || workflow.outcome) && callout(workflow),
      stall && h("div.callout.bad", { "data-key": "stall" }, h("b", say("stalled_title")), h("p", say(`stalled_${stall}`))),
      panel("phases", graph(detail, NARROW.matches)),
      h(
        "div.columns",
        h("div.stack", panel("timeline", timeline(detail))),
        h(
          "div.stack",
          panel("request", h("p.verbatim.scrolls", { tabindex: 0 }, detail.request)),
          workflow.flow === "standard" && isOrMayCome(detail.criteria) && panel("criteria", listOr("no_criteria", detail.criteria.map(criterion))),
          isOrMayCome(detail.gates) && panel("gates", listOr("no_gates", detail.gates.map(gate))),
          detail.decisions.length > 0 && panel("decisions", h("ul.items", detail.decisions.map(decision))),
          panel("tokens", tokens(detail)),
        ),
      ),
    );
  }
}

const spent = (usage) => usage.input + usage.output + usage.cache_write;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const listOr = (none, items) => (items.length ? h("ul.items", items) : h("p.muted", say(none)));
const summary = (task) => (/^([A-Z_]+|conflict)$/.test(task.summary) ? cause(task.summary) : phrase(task.summary));
const short = (commit) => h("code", { title: commit }, commit.slice(0, 10));

function facts({ workflow, commit }) {
  const end = workflow.outcome ? new Date(workflow.since) : Date.now();
  const pairs = {
    workflow: h("code", workflow.id),
    repository: workflow.repository,
    flow: named(workflow.flow),
    started: clock(workflow.created_at),
    took: duration(end - new Date(workflow.created_at)),
    commit: commit && short(commit),
  };
  return h("dl.facts", Object.entries(pairs).map(([name, value]) => value && h("div", h("dt", say(name)), h("dd", value))));
}

function callout({ id, reason, condition, outcome, since, group }) {
  return h(
    `div.callout.${toneOf(outcome ?? condition)}`,
    { "data-key": "reason" },
    h("div.line", h("b", outcome ? named(outcome) : say(`why_${condition}`)), h("span.grow"), moment(since)),
    reason && h("p.verbatim", withCode(reason)),
    group === "waiting"
      ? h("p.muted", say("decide_at_terminal"), " ", command(`clawline status ${id}`))
      : h("p.muted", say(outcome === "READY_FOR_OPERATIONS_HANDOFF" ? "branch_at_terminal" : "report_at_terminal"), " ", command(`clawline report ${id}`)),
  );
}

function timeline({ tasks }) {
  if (!tasks.length) return h("p.muted", say("no_tasks"));
  const now = Date.now();
  const span = (start, end) => [+new Date(start), end ? +new Date(end) : now];
  const place = scale(tasks.map((task) => span(task.opened_at, task.finished_at)));
  const bar = ([start, end], tone) => h(`span.${tone}`, { style: `left:${place(start)}%;width:${place(end) - place(start)}%` });
  const rows = tasks.map((task, n) => {
    const whole = span(task.opened_at, task.finished_at);
    const stall = task.runs.at(-1)?.stalled;
    const bars = task.runs.map((run) => bar(span(run.started_at, run.ended_at), toneOfRun(run)));
    return [
      task.phase !== tasks[n - 1]?.phase && h("li.phase", { "data-key": `before ${task.id}` }, named(task.phase)),
      h(
        `li.task.${stall ? "stalled" : ""}`,
        { "data-key": task.id },
        avatar(task.agent),
        h(
          "div",
          h("div.line", h("span.name", phrase(task.title)), (stall || task.status !== "DONE") && badge(stall ?? task.status)),
          task.runs.map((run) => runLine(task, run)),
          !task.runs.length && h("div.notes", task.agent && h("span", named(task.agent)), task.summary && h("span", summary(task))),
        ),
        h("div.track", { "aria-hidden": true }, bars.length ? bars : bar(whole, task.status === "DONE" ? "plain" : toneOf(task.status))),
        h("span.figure.muted", duration(whole[1] - whole[0])),
      ),
    ];
  });
  return h("ol.timeline", rows);
}

function toneOfRun({ stalled, code }) {
  if (!code) return stalled ? "bad" : "busy";
  return { DONE: "good", BLOCKED: "warn", INTERRUPTED: "warn", CANCELLED: "plain" }[code] ?? "bad";
}

function runLine(task, run) {
  const { harness } = run;
  const notes = [
    run.code && run.code !== "DONE" && run.code !== task.status && cause(run.code),
    run === task.runs.at(-1) && task.summary !== run.code && summary(task),
    run.repairs > 0 && say("repairs", { n: run.repairs }),
    run.tokens > 0 && say("token_count", { n: number(run.tokens) }),
    run.model,
    harness && say("harness", { chars: number(harness.chars), fingerprint: harness.fingerprint.replace(/^\w+:/, "").slice(0, 8) }),
  ];
  const link = h("a", { href: `#/agents/${task.agent}/${run.session}`, title: say("open_session") }, named(task.agent));
  return h("div.notes", link, notes.map((note) => note && h("span", note)));
}

/** From a time to a percentage, with the stretches in which nothing ran made short. */
function scale(spans) {
  const busy = [];
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = busy.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else busy.push([start, end]);
  }
  const longest = LONGEST_GAP * sum(busy.map(([start, end]) => end - start));
  const upTo = (time) =>
    sum(busy.map(([start, end], n) => (time < start ? 0 : Math.min(time, end) - start + (n ? Math.min(longest, start - busy[n - 1][1]) : 0))));
  const total = upTo(Infinity) || 1;
  return (time) => (100 * upTo(time)) / total;
}

function criterion({ id, text, required, proof, tests }) {
  const results = Object.entries(tests).map(([name, status]) =>
    h(`div.test.${toneOf(status)}`, h("span", { role: "img", "aria-label": named(status ?? "unproven") }, { passed: "✓", failed: "✗" }[status] ?? "–"), h("code", name)),
  );
  return h("li", h("div.line", h("b", id), !required && h("span.muted", say("optional")), h("span.grow"), badge(proof)), h("p", text), results);
}

function gate({ phase, passed, reason, commit }) {
  const verdict = h(`span.badge.${passed ? "good" : "warn"}`, say(passed ? "gate_passed" : "gate_returned"));
  return h("li", h("div.line", h("span", named(phase)), commit && h("span.muted", short(commit)), h("span.grow"), verdict), reason && h("p.muted", withCode(reason)));
}

function decision({ action, actor, note, at }) {
  return h("li", h("div.line", h("b", action === "propose" ? named(actor) : actor), h("span", named(action)), h("span.grow"), moment(at)), note && h("p.verbatim", note));
}

function tokens({ tokens_by_phase: phases, manager_tokens: manager, budget }) {
  const byPhase = spent(manager) ? { ...phases, "manager-agent": manager } : phases;
  const usages = Object.values(byPhase);
  const total = sum(usages.map(spent));
  if (!total) return h("p.muted", say("no_tokens"));
  const most = Math.max(...usages.map(spent));
  const rows = Object.entries(byPhase).map(([phase, usage]) =>
    h("li", h("span", named(phase)), h("div.track", h("span.busy", { style: `width:${(100 * spent(usage)) / most}%` })), h("span.figure", number(spent(usage)))),
  );
  const cached = sum(usages.map((usage) => usage.cache_read));
  return [
    h("p", h("span.total", number(total)), " ", h("span.muted", say("of_budget", { budget: number(budget) }))),
    h("ul.usage", rows),
    cached > 0 && h("p.notes.cached", say("cache_reads", { n: number(cached) })),
  ];
}
