// Writes cases, each { file, titles, status }, as JUnit XML. No titles: the file did not load.
const fs = require("node:fs");
const path = require("node:path");

const escaped = (text) =>
  text.replace(/[\x00-\x1f\ufffe\uffff]/g, " ").replace(/[&<>"]/g, (c) => `&#${c.charCodeAt(0)};`);
const results = { passed: "", failed: "<failure/>", skipped: "<skipped/>" };

exports.newFile = () => path.join(__dirname, `${require("node:crypto").randomUUID()}.xml`);

exports.write = (cases) => {
  const lines = cases.map(({ file, titles, status }) => {
    const place = escaped(file ? path.relative("/work/repo", file) : "");
    const result = titles.length ? results[status] : '<error message="collection failure"/>';
    const name = escaped(titles.join(" > "));
    return `<testcase classname="${place}" name="${name}">${result}</testcase>`;
  });
  fs.writeFileSync(exports.newFile(), `<testsuite>\n${lines.join("\n")}\n</testsuite>\n`);
};
