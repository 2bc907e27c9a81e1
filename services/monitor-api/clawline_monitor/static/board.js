// The board: who waits for a person, what is running, and what has ended.

import { h } from "./dom.js";
import { get } from "./feed.js";
import { MAIN_LINE, stationOf } from "./graph.js";
import { avatar, badge, command, empty, moment, more, stallOf, toneOf, withCode } from "./parts.js";
import { named, number, phrase, say } from "./words.js";

const GROUPS = ["waiting", "active", "ended"];
const OUTCOMES = ["READY_FOR_OPERATIONS_HANDOFF", "RELEASE_NO_GO", "FAILED", "CANCELLED", "QUARANTINED"];
const PAGE = 30;

export class Board {
  constructor(app, query) {
    this.app = app;
    this.query = query;
    this.sizes = Object.fromEntries(GROUPS.map((group) => [group, PAGE]));
  }

  get title() {
    return say("board");
  }

  async load() {
    const { q, outcome } = this.query;
    const pages = await Promise.all(
      GROUPS.map((group) => get("workflows", { group, q, outcome: group === "ended" && outcome, limit: PAGE })),
    );
    this.groups = Object.fromEntries(GROUPS.map((group, place) => [group, pages[place]]));
    this.app.counts = pages[0].counts;
  }

  apply(change) {
    for (const card of change.workflows) {
      for (const [group, page] of Object.entries(this.groups)) {
        page.workflows = page.workflows.filter((other) => other.id !== card.id);
        const onALaterPage = page.next && card.order > Number(page.next.split(".")[1]);
        if (group !== card.group || onALaterPage || !this.matches(card)) continue;
        page.workflows = [...page.workflows, card].sort((a, b) => a.order - b.order);
        // A board on a wall stays open for weeks, and must not grow.
        if (group === "ended" && page.workflows.length > this.sizes.ended) {
          page.workflows.pop();
          page.next = `ended.${page.workflows.at(-1).order}`;
        }
      }
    }
  }

  matches(card) {
    const { q = "", outcome } = this.query;
    const text = `${card.id} ${card.title} ${card.repository}`.toLowerCase();
    const wanted = !outcome || card.group !== "ended" || card.outcome === outcome;
    return wanted && q.toLowerCase().split(/\s+/).every((word) => text.includes(word));
  }

  async extend(group) {
    const { q, outcome } = this.query;
    const page = this.groups[group];
    const later = await get("workflows", { group, q, outcome: group === "ended" && outcome, cursor: page.next, limit: PAGE });
    this.sizes[group] += PAGE;
    Object.assign(page, { workflows: [...page.workflows, ...later.workflows], next: later.next });
  }

  filter(changes) {
    this.query = { ...this.query, ...changes };
    const search = new URLSearchParams(Object.entries(this.query).filter(([, value]) => value));
    history.replaceState(null, "", search.size ? `#/?${search}` : "#/");
    this.app.reload();
  }

  draw() {
    if (!Object.values(this.app.counts).some(Boolean)) {
      return empty(say("no_workflows"), h("p", say("no_workflows_hint")), command('clawline run "REQUEST" --repo PATH'));
    }
    const search = h("input.search", {
      type: "search", maxlength: 200, value: this.query.q, placeholder: say("search"), "aria-label": say("search"),
      oninput: (event) => this.filter({ q: event.target.value }),
    });
    return h("div.page", h("div.headline", h("h1", say("board")), search), GROUPS.map((group) => this.section(group)));
  }

  section(group) {
    const { workflows, next } = this.groups[group];
    const filtered = this.query.q || (group === "ended" && this.query.outcome);
    const count = filtered ? `${workflows.length}${next ? "+" : ""}` : number(this.app.counts[group]);
    const stalledFirst = workflows.toSorted((a, b) => !stallOf(a) - !stallOf(b));
    return h(
      `section.group.${group}`,
      { "data-key": group, "aria-label": say(group) },
      h("div.headline", h("h2", say(group), h("span.count", count)), group === "ended" && this.outcomes()),
      workflows.length
        ? h(group === "ended" ? "ul.rows" : "ul.cards", stalledFirst.map(group === "ended" ? row : card))
        : h("p.none", say(filtered ? "no_match" : `none_${group}`)),
      next && more("show_more", () => this.app.enqueue(() => this.groups[group].next && this.extend(group))),
    );
  }

  outcomes() {
    const option = (value, label) => h("option", { value, selected: value === this.query.outcome && "" }, label);
    return h(
      "select",
      { "aria-label": say("outcome"), onchange: (event) => this.filter({ outcome: event.target.value }) },
      option("", say("any_outcome")),
      OUTCOMES.map((outcome) => option(outcome, named(outcome))),
    );
  }
}

function card(workflow) {
  const stall = stallOf(workflow);
  return h(
    "li",
    { "data-key": workflow.id },
    h(
      `a.card.${toneOf(stall ?? workflow.condition)}`,
      { href: `#/workflows/${workflow.id}` },
      h("div.line", badge(workflow.condition), stall && badge(stall), h("span.grow"), moment(workflow.since)),
      h("h3", workflow.title),
      workflow.reason && h("p.reason", withCode(workflow.reason)),
      workflow.group === "active" && h("ul.work", workflow.working.slice(0, 4).map(work)),
      h("span.grow"),
      progress(workflow),
      h("div.line.muted", h("span", named(workflow.phase)), h("span.grow"), h("span", workflow.repository), h("code", workflow.id)),
    ),
  );
}

const work = ({ agent, title }) => h("li", avatar(agent), h("span.clip", h("b", named(agent ?? "host")), " ", phrase(title)));

function progress({ flow, phase }) {
  const reached = MAIN_LINE[flow].indexOf(stationOf(phase));
  const steps = MAIN_LINE[flow].map((_, place) => h(`span.${place < reached ? "past" : place === reached ? "now" : ""}`));
  return h("div.progress", { "aria-hidden": true }, steps);
}

function row(workflow) {
  return h(
    "li",
    { "data-key": workflow.id },
    h(
      "a.row",
      { href: `#/workflows/${workflow.id}` },
      h("span", badge(workflow.outcome)),
      h("span.clip.what", h("b", workflow.title), workflow.reason && h("span.muted", " · ", withCode(workflow.reason))),
      h("span.muted.clip.where", workflow.repository),
      h("code.muted", workflow.id),
      moment(workflow.since),
    ),
  );
}
