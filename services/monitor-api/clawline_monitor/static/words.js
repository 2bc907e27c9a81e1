// The page's own words, and how it writes times and numbers.

const LANGUAGES = ["en", "zh"];
let words = {};
export let language = "en";

export async function speak(wanted) {
  language = LANGUAGES.find((code) => wanted?.toLowerCase().startsWith(code)) ?? "en";
  words = await (await fetch(address(`static/${language}.json`))).json();
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
}

/** Relative to the page, so that any prefix works, and without a password from the address bar. */
export const address = (path) => new URL(path, location.origin + location.pathname);

export const say = (key, values = {}) => words.page[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);

/** The name of a phase, agent, outcome or code. One that is newer than this page shows as it is. */
export const named = (code) => (Object.hasOwn(words.names, code) ? words.names[code] : code);

/** Why a run ended. Any service's error can be the cause, so some have only their code. */
export const cause = (code) => (Object.hasOwn(words.names, code) ? words.names[code] : say("other_code", { code }));

/** A task's title or summary. Those that code writes are English, and are translated by pattern. */
export function phrase(text) {
  for (const [pattern, translation] of Object.entries(words.phrases)) {
    const whole = new RegExp(`^${pattern}$`);
    if (whole.test(text)) return text.replace(whole, translation);
  }
  return text;
}

export const number = (value) => value.toLocaleString("en");
export const clock = (time) => new Date(time).toLocaleString(language, { dateStyle: "medium", timeStyle: "medium" });

export function duration(milliseconds, exact = true) {
  const seconds = Math.max(0, milliseconds / 1000);
  const whole = (unit) => Math.floor(seconds / unit);
  if (seconds < 60) return say("seconds", { n: seconds < 10 ? seconds.toFixed(1) : whole(1) });
  if (seconds < 600 && exact) return `${say("minutes", { n: whole(60) })} ${say("seconds", { n: whole(1) % 60 })}`;
  if (seconds < 3600) return say("minutes", { n: whole(60) });
  if (seconds < 172800) return say("hours", { n: whole(3600), m: whole(60) % 60 });
  return say("days", { n: whole(86400) });
}

export function ago(time) {
  const passed = Date.now() - new Date(time);
  return passed < 60000 ? say("just_now") : say("ago", { time: duration(passed, false) });
}
