// Small pieces that several views use.

import { h } from "./dom.js";
import { ago, clock, named, say } from "./words.js";

const TONES = {
  WAITING_HUMAN: "warn", HOLD: "bad", ACTIVE: "busy", READY_FOR_OPERATIONS_HANDOFF: "good",
  RELEASE_NO_GO: "bad", FAILED: "bad", QUARANTINED: "bad", DONE: "good", RUNNING: "busy", BLOCKED: "warn",
  working: "busy", stalled: "bad", silent: "bad", overdue: "bad",
  proven: "good", "exit code only": "warn", claimed: "warn", passed: "good", failed: "bad", missing: "bad",
};

export const toneOf = (code) => TONES[code] ?? "plain";
export const badge = (code) => h(`span.badge.${toneOf(code)}`, named(code));
export const stallOf = (card) => card.working.find((work) => work.stalled)?.stalled;
export const moment = (time) => h("time", { datetime: time, title: clock(time) }, ago(time));
export const avatar = (agent) => h(`span.avatar.${agent ?? "host"}`, { "aria-hidden": true, title: named(agent ?? "host") }, named(`initial ${agent ?? "host"}`));
export const command = (text) => h("code.command", text);
/** A reason sets its commands and keys in backticks. */
export const withCode = (text) => text.split(/(?<!`)`([^`\n]+)`(?!`)/).map((bit, place) => (place % 2 ? h("code", bit) : bit));
export const empty = (title, ...rest) => h("div.empty", h("h2", title), rest);
export const more = (label, onclick) => h("button.more", { type: "button", onclick }, say(label));

export function panel(title, ...children) {
  return h("section.panel", { "data-key": title, "aria-label": say(title) }, h("h2", say(title)), children);
}
