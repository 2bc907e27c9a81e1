// The seven agents on the left; on the right one's sessions, and what was said in one of them.

import { h, markdown } from "./dom.js";
import { get } from "./feed.js";
import { avatar, badge, command, empty, moment, more, toneOf } from "./parts.js";
import { clock, named, number, phrase, say } from "./words.js";
import { NARROW } from "./workflow.js";

const titleOf = ({ title, workflow }) => (workflow ? phrase(title) : title || say("untitled"));

export class Agents {
  constructor(app, agent, session) {
    Object.assign(this, { app, wantedAgent: agent, wantedSession: session });
  }

  get title() {
    return this.agent ? named(this.agent) : say("agents");
  }

  async load() {
    this.agents = (await get("agents")).agents;
    const latest = this.agents.toSorted((a, b) => new Date(b.last_at) - new Date(a.last_at))[0];
    this.agent ??= this.wantedAgent ?? latest.id;
    this.path = `agents/${encodeURIComponent(this.agent)}/sessions`;
    this.page = await get(this.path);
    await this.open();
  }

  async open() {
    // On a phone the list and the conversation take turns, so none is opened unasked.
    this.session ??= this.wantedSession ?? (NARROW.matches ? undefined : this.page.sessions[0]?.id);
    this.talk = this.session && (await this.messages());
    this.atEnd = true;
  }

  messages(query) {
    return get(`${this.path}/${encodeURIComponent(this.session)}/messages`, query);
  }

  async apply(change) {
    this.agents = change.agents ?? this.agents;
    const ours = change.sessions.filter((session) => session.agent === this.agent);
    for (const session of ours) {
      const others = this.page.sessions.filter((other) => other.id !== session.id);
      if (this.page.next && others.length === this.page.sessions.length && new Date(session.at) < new Date(others.at(-1).at)) continue;
      this.page.sessions = [session, ...others].sort((a, b) => new Date(b.at) - new Date(a.at));
    }
    if (ours.length && !this.session) await this.open();
    else if (ours.some((session) => session.id === this.session)) await this.catchUp();
  }

  async catchUp() {
    for (let page; !page || (page.messages.length && page.messages.at(-1).number < page.total); ) {
      page = await this.messages({ after: this.talk.messages.at(-1)?.number ?? 0 });
      this.talk = { ...page, messages: [...this.talk.messages, ...page.messages] };
    }
  }

  async earlier() {
    const page = await this.messages({ before: this.talk.messages[0].number, limit: 200 });
    this.talk.messages = [...page.messages, ...this.talk.messages];
    this.fromEnd = this.scroller.scrollHeight - this.scroller.scrollTop;
  }

  async older() {
    const page = await get(this.path, { cursor: this.page.next });
    const known = new Set(this.page.sessions.map((session) => session.id));
    this.page = { ...page, sessions: [...this.page.sessions, ...page.sessions.filter((session) => !known.has(session.id))] };
  }

  get scroller() {
    return document.querySelector(".messages");
  }

  draw() {
    const { scroller } = this;
    if (scroller && this.drawn) this.atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
    return h(
      `div.agents.${this.talk ? "talking" : ""}`,
      h("nav.roster", { "aria-label": say("agents") }, this.agents.map((agent) => this.member(agent))),
      this.page.sessions.length
        ? [this.list(), this.talk && this.conversation()]
        : empty(say("no_sessions", { agent: named(this.agent) }), h("p", named(`about ${this.agent}`)), this.agent === "manager-agent" ? [h("p", say("no_chats_hint")), command("clawline chat")] : command('clawline run "REQUEST" --repo PATH')),
    );
  }

  /** Follow the end of the conversation, unless the reader has scrolled away from it. */
  afterDraw() {
    const { scroller } = this;
    if (!this.drawn) document.querySelector(".roster [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
    this.drawn = true;
    if (scroller && this.fromEnd) scroller.scrollTop = scroller.scrollHeight - this.fromEnd;
    else if (scroller && this.atEnd) scroller.scrollTop = scroller.scrollHeight;
    this.fromEnd = null;
  }

  member({ id, state, working, sessions }) {
    return h(
      "a.member",
      { href: `#/agents/${id}`, "data-key": id, "aria-current": id === this.agent && "page" },
      avatar(id),
      h("span.grow", h("b", named(id)), h(`span.state.${toneOf(state)}`, named(state), working > 1 && ` ×${working}`)),
      h("span.count", { title: say("sessions") }, number(sessions)),
    );
  }

  list() {
    const item = ({ id, title, state, phase, workflow, at }) =>
      h(
        "a.session",
        { href: `#/agents/${this.agent}/${id}`, "data-key": id, "aria-current": id === this.session && "page" },
        h("span.name", titleOf({ title, workflow })),
        h("span.line.muted", ["working", "stalled"].includes(state) && badge(state), h("span.clip", workflow ? named(phase) : say("chat")), h("span.grow"), moment(at)),
      );
    return h(
      "nav.sessions",
      { "aria-label": say("sessions"), "data-key": this.agent },
      h("div.about", h("h1", named(this.agent)), h("p.muted", named(`about ${this.agent}`))),
      this.page.sessions.map(item),
      this.page.next && more("show_more", () => this.app.enqueue(() => this.page.next && this.older())),
    );
  }

  conversation() {
    const { session, messages, draft, total } = this.talk;
    const built = new Set([...document.querySelectorAll(".message")].map((element) => element.dataset.key));
    return h(
      "section.conversation",
      { "data-key": session.id, "aria-label": titleOf(session) },
      h(
        "div.about",
        h("a.back", { href: `#/agents/${this.agent}` }, `← ${say("sessions")}`),
        h("div.line", h("h2.clip", titleOf(session)), badge(session.state)),
        h("div.notes", session.workflow && h("a", { href: `#/workflows/${session.workflow}` }, session.workflow), h("span", session.phase ? named(session.phase) : say("chat")), h("span", say("message_count", { n: number(total) }))),
      ),
      h(
        "div.messages",
        { tabindex: 0, role: "log" },
        messages[0]?.number > 1 && more("show_earlier", () => this.app.enqueue(() => this.earlier())),
        messages.map((message) => this.message(message, built)),
        draft && h("article.message.assistant.draft", { "data-key": "draft" }, avatar(this.agent), h("div.bubble", h("p.verbatim", draft))),
        session.state === "working" && h("p.typing", { "data-key": "typing" }, h("span.dot.busy"), say("at_work")),
        h("p.privacy", { "data-key": "privacy" }, say(session.state === "finished" && total === 1 ? "said_nothing" : "privacy")),
      ),
    );
  }

  message({ number: place, role, kind, time, text, tree }, built) {
    const key = `${this.session} ${place} ${document.documentElement.lang}`;
    const byCode = kind !== "words";
    const who = byCode ? "host" : role === "user" ? "person" : this.agent;
    const content = () => {
      if (kind === "task") {
        const [, phase, title, request] = text.match(/^(\S+) · (.*)\s*([^]*)$/);
        return [h("p", h("b", named(phase)), " · ", phrase(title)), h("p.verbatim", request)];
      }
      const workflow = kind === "wake" && text.match(/wf-\w+/)?.[0];
      return byCode ? h("p", say(`kind_${kind}`), workflow && [" ", h("a", { href: `#/workflows/${workflow}` }, workflow)]) : markdown(tree);
    };
    return h(
      `article.message.${role}.${kind}`,
      { "data-key": key, "data-fixed": "" },
      !built.has(key) && [
        avatar(who),
        h("div.line", h("b", named(who)), kind === "task" && h("span.muted", say("summary_by_code")), h("time", { datetime: time }, clock(time))),
        h("div.bubble", content()),
      ],
    );
  }
}
