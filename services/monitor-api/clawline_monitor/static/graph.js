// The phase graph: a line of stations, with the ways back beside it. It stands upright on a phone.

import { h } from "./dom.js";
import { stallOf, toneOf } from "./parts.js";
import { named, say } from "./words.js";

export const MAIN_LINE = {
  standard: [
    "INTAKE", "REQUIREMENTS", "REQUIREMENT_GATE", "ARCHITECTURE", "ARCHITECTURE_GATE", "DEVELOPMENT",
    "CODE_REVIEW", "TESTING", "TEST_CODE_REVIEW", "RELEASE_VERIFICATION", "FINAL_REPORT",
  ],
  fast: ["INTAKE", "DEVELOPMENT", "CODE_REVIEW", "FINAL_REPORT"],
};
// The phases off the line, and the station that each comes after.
const BESIDE = { DEVELOPER_REWORK: "DEVELOPMENT", FAILURE_TRIAGE: "TEST_CODE_REVIEW" };
const RADIUS = 13;

export const stationOf = (phase) => BESIDE[phase] ?? phase;

export function graph({ workflow, edges, visits }, upright) {
  const line = MAIN_LINE[workflow.flow];
  const { places, size } = (upright ? uprightLayout : levelLayout)(line, Object.keys(edges));
  const times = (from, to) => visits.filter((visit, n) => visit.phase === to && visits[n - 1]?.phase === from).length;
  const ways = Object.entries(edges)
    .flatMap(([from, targets]) => targets.map((to) => ({ from, to, times: times(from, to) })))
    .sort((a, b) => a.times - b.times);
  const path = visits.map((visit) => named(visit.phase)).join(" → ");
  return h(
    `svg.graph.${upright ? "upright" : "level"}`,
    { viewBox: `0 0 ${size.join(" ")}`, role: "img", "aria-label": say("path_taken", { path }) },
    ways.map((way) => edge(way, line, places)),
    Object.keys(edges).map((phase) => station(phase, places[phase], workflow, visits)),
  );
}

function levelLayout(line, phases) {
  const step = 1000 / (line.length - 1);
  const places = {};
  for (const phase of phases) {
    const x = 56 + step * (line.indexOf(stationOf(phase)) + (phase === "DEVELOPER_REWORK" ? 0.5 : 0));
    places[phase] = phase in BESIDE ? { x, y: 136, label: [0, 31] } : { x, y: 50, label: [0, -26] };
  }
  return { places, size: [1112, phases.includes("FAILURE_TRIAGE") ? 208 : 178] };
}

function uprightLayout(line, phases) {
  const order = line.flatMap((stop) => [stop, ...phases.filter((phase) => BESIDE[phase] === stop)]);
  const places = {};
  order.forEach((phase, n) => {
    const x = phase in BESIDE ? 86 : 146;
    places[phase] = { x, y: 20 + 44 * n, label: [172 - x, 5] };
  });
  return { places, size: [320, 44 * order.length] };
}

function edge({ from, to, times }, line, places) {
  const [a, b] = [places[from], places[to]];
  const onLine = line.includes(from) && line.includes(to);
  const steps = line.indexOf(stationOf(to)) - line.indexOf(stationOf(from));
  const forward = onLine && steps > 0;
  const classes = `g.way.${forward ? "forward" : "back"}.${times ? "taken" : ""}`;
  const about = h("title", `${named(from)} → ${named(to)}`);
  if (from === to) {
    const d = `M${a.x - 12} ${a.y - 6} c-26 -14 -26 26 0 12`;
    return h(classes, about, h("path", { d }), times > 1 && h("text", { x: a.x - 44, y: a.y + 4 }, `×${times}`));
  }
  const length = Math.hypot(b.x - a.x, b.y - a.y);
  // A way bends to its left, which keeps two opposite ways apart and a way back off the line.
  const bend = forward ? 0 : onLine ? 24 + length / 7 : Math.abs(steps) > 2 ? length / 3.4 : 12;
  const control = { x: (a.x + b.x) / 2 + ((b.y - a.y) / length) * bend, y: (a.y + b.y) / 2 - ((b.x - a.x) / length) * bend };
  const [start, end] = [towards(a, control, RADIUS + 2), towards(b, control, RADIUS + 4)];
  const degrees = (Math.atan2(end.y - control.y, end.x - control.x) * 180) / Math.PI;
  const middle = towards({ x: (start.x + end.x + 2 * control.x) / 4, y: (start.y + end.y + 2 * control.y) / 4 }, control, 11);
  return h(
    classes,
    { "data-way": `${from} ${to}` },
    about,
    h("path", { d: `M${start.x} ${start.y} Q${control.x} ${control.y} ${end.x} ${end.y}` }),
    !forward && h("path.tip", { d: "M1 0 l-7 -3.5 v7 z", transform: `translate(${end.x} ${end.y}) rotate(${degrees})` }),
    !forward && times > 1 && h("text", { x: middle.x, y: middle.y + 4 }, `×${times}`),
  );
}

function towards(from, to, distance) {
  const share = distance / (Math.hypot(to.x - from.x, to.y - from.y) || 1);
  return { x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share };
}

function station(phase, { x, y, label }, workflow, visits) {
  const count = visits.filter((visit) => visit.phase === phase).length;
  const here = phase === workflow.phase && workflow.outcome !== "READY_FOR_OPERATIONS_HANDOFF";
  const tone = here ? toneOf(workflow.outcome ?? stallOf(workflow) ?? workflow.condition) : !count ? "ahead" : phase in BESIDE ? "warn" : "good";
  const mark = here && workflow.condition !== "ACTIVE" ? (workflow.outcome ? "×" : "!") : count > 1 ? count : null;
  return h(
    `g.station.${tone}.${here ? "here" : ""}`,
    { transform: `translate(${x} ${y})`, "data-phase": phase },
    here && h("circle.halo", { r: RADIUS + 6 }),
    h("circle", { r: RADIUS }),
    mark ? h("text.mark", { y: 4.5 }, mark) : count > 0 && !here && h("path.check", { d: "M-5 0.5 l3.5 3.5 l6.5 -7.5" }),
    h("text.label", { x: label[0], y: label[1] }, named(phase)),
  );
}
