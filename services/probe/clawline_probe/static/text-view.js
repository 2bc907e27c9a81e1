// A workspace file, line by line, with what the model does not get marked.

const EDGE_LINES = 4;
const EDGE_CHARS = 80;
const LINES_AT_ONCE = 2000;

/** A file can be one huge line. Its two ends keep the place of the cut in view. */
function abridged(points) {
  if (points.length <= 3 * EDGE_CHARS) return points.join("");
  const ends = [points.slice(0, EDGE_CHARS).join(""), points.slice(-EDGE_CHARS).join("")];
  const more = h("button.link", ` … ${number(points.length - 2 * EDGE_CHARS)} … `);
  more.onclick = () => more.replaceWith(points.slice(EDGE_CHARS, -EDGE_CHARS).join(""));
  return [ends[0], more, ends[1]];
}

function lineRow(view, lineNumber, lost, marked) {
  const text = view.lines[lineNumber - 1];
  let content = text;
  if (lost && view.partial[lineNumber]) {
    const [before, after] = view.partial[lineNumber];
    const points = [...text];
    const end = points.length - after;
    const piece = (from, to) => abridged(points.slice(from, to));
    const gone = h("mark", piece(before, end));
    content = [h("span.kept", piece(0, before)), gone, h("span.kept", piece(end))];
  }
  const row = h(`div.line.${lost ? "lost" : "sent"}`, h("span.number", lineNumber), h("span", content));
  if (lineNumber === marked) row.classList.add("marked");
  return row;
}

/** Lines `first` to `last`. Beyond `edge` lines at each end, they wait behind a button. */
function lineRows(view, first, last, lost, marked, edge) {
  const rows = (from, to) =>
    Array.from({ length: to - from + 1 }, (_, step) => lineRow(view, from + step, lost, marked));
  const [from, to] = [first + edge, last - edge];
  if (to - from < EDGE_LINES) return rows(first, last);
  if (marked >= from && marked <= to) {
    const around = [lineRows(view, first, marked, lost, marked, edge)];
    return [around, lineRows(view, marked + 1, last, lost, marked, edge)];
  }
  const more = h(`button.more.${lost ? "lost" : "sent"}`, say("show_lines", { count: to - from + 1 }));
  more.onclick = () => more.replaceWith(h("div", lineRows(view, from, to, lost, 0, LINES_AT_ONCE)));
  return [rows(first, from - 1), more, rows(to + 1, last)];
}

function fileLines({ text, lost, partial }, marked) {
  const view = { lines: text.replace(/\r?\n$/, "").split("\n"), partial };
  const edge = lost.length ? EDGE_LINES : 100;
  const rows = [];
  let next = 1;
  for (const [first, last] of lost) {
    rows.push(lineRows(view, next, first - 1, false, marked, edge));
    rows.push(h("div.cut-mark", `✂ ${say(first === last ? "cut_line" : "cut_here", { first, last })}`));
    rows.push(lineRows(view, first, last, true, marked, edge));
    next = last + 1;
  }
  return h("div.lines", rows, lineRows(view, next, view.lines.length, false, marked, edge));
}

function lostNotes(lost) {
  const list = (key, items) =>
    items.length > 0 &&
    h(
      "div",
      h("strong", say(key)),
      h("ul.quotes", items.map((item) => h("li", h("span.number", item.line), item.text))),
    );
  return [
    h("p.banner.error", say("lost_summary", lost)),
    h("div.pair", list("lost_headings", lost.headings), list("lost_rules", lost.rules)),
  ];
}

async function fileView(probe, file, marked) {
  const text = file.textId && (await ask("text", { id: file.textId }));
  const line = marked ?? file.lost?.ranges[0]?.[0];
  return [
    h("div.title", h("code.muted", file.path), editorLink(file.localPath, line)),
    file.changed && h("p.banner.warning", say("file_changed")),
    file.lost && lostNotes(file.lost),
    text && [h("h3", say("file_on_disk")), fileLines(text, marked)],
    file.sentTextId && fold("details", say("file_as_sent"), () => promptText(probe, file.sentTextId)),
  ];
}
