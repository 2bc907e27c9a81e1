// A reporter for node:test. Node's own JUnit reporter names a test without its file or suite.
const path = require("node:path");

module.exports = async function* (events) {
  const open = [];
  const cases = [];
  for await (const { type, data } of events) {
    if (type === "test:start") open.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const failed = type === "test:fail";
    // A suite counts only for a failure of its own, as in a hook.
    const ownFailure = failed && data.details.error?.failureType !== "subtestsFailed";
    if (data.details.type === "suite" && !ownFailure && !data.skip) continue;
    const wholeFile = path.resolve(data.name) === data.file;
    const titles = [...open.slice(0, data.nesting), wholeFile ? "(the file)" : data.name];
    cases.push({
      file: data.file?.replace(/^file:\/\//, ""),
      titles: wholeFile && failed ? [] : titles,
      status: data.skip || data.todo ? "skipped" : failed ? "failed" : "passed",
    });
  }
  require("./report.cjs").write(cases);
};
